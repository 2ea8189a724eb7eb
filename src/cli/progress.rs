//! The progress bar, which is drawn only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use crate::report::Totals;
use crate::run::Selection;

pub struct Progress(ProgressBar);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

impl Progress {
    pub fn new() -> Progress {
        Progress(ProgressBar::no_length().with_style(style("{spinner} {elapsed} {human_pos} cases {msg}")))
    }

    /// Counts the cases on another thread, so that the run need not wait for that. A soak has no count.
    pub fn start(&self, selection: &Selection, is_endless: bool) {
        if self.0.is_hidden() {
            return;
        }
        self.0.enable_steady_tick(std::time::Duration::from_millis(100));
        let (bar, cases) = (self.0.downgrade(), selection.cases());
        if !is_endless {
            std::thread::spawn(move || {
                let count = cases.count() as u64;
                if let Some(bar) = bar.upgrade().filter(|bar| !bar.is_finished()) {
                    bar.set_length(count);
                    bar.set_style(style("{elapsed} [{wide_bar}] {human_pos}/{human_len} cases {msg}"));
                }
            });
        }
    }

    pub fn update(&self, totals: &Totals) {
        self.0.set_position(totals.planned);
        if totals.failed > 0 && !self.0.is_hidden() {
            self.0.set_message(format!("({} failed)", totals.failed));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
