//! The scenarios that come with copycheck. They are ordinary files, in `scenarios/`.

macro_rules! built_in {
    ($($name:literal)*) => {
        /// Each scenario's name and text.
        pub const BUILT_IN: &[(&str, &str)] = &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*];
    };
}

built_in! {
    "founding-late-memset"
    "foreign-texture"
    "dead-stream"
}
