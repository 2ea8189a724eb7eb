//! Results as one self-contained HTML page.

use super::Stored;

/// The page's text.
pub fn render(result: &Stored) -> String {
    maud::html! { pre { (result) } }.into_string()
}
