//! Transfer strategies.

use serde::{Deserialize, Serialize};

use super::site::Site;
use super::{Section, Trouble};

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args)]
pub struct Sizes {}

pub fn measure(site: &mut Site) -> Section {
    Section::of_trouble(site.order.part, Trouble::NotRun("not written".to_owned()))
}
