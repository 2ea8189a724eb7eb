//! Cuts the kernels that a program needs out of the module, and prints them as a C string.

use super::code::wrapped;
use super::library::{reachable, words};
use crate::driver::kernel::{Kernel, PTX};
use crate::text::join;

/// The module with only these kernels and the functions that they call, with no comments or spare space.
fn cut(kernels: &[Kernel]) -> String {
    let module = PTX.trim_end_matches('\0');
    let starts = module.match_indices("\n.func").chain(module.match_indices("\n.visible .entry"));
    let mut starts: Vec<usize> = starts.map(|(start, _)| start).chain([module.len()]).collect();
    starts.sort_unstable();
    let parts = starts.windows(2).map(|ends| &module[ends[0]..ends[1]]);
    // A part's first line ends with its name and a bracket.
    let parts: Vec<_> = parts.filter_map(|part| Some((words(part.lines().nth(1)?).last()?, part))).collect();
    let used = reachable(&parts, kernels.iter().filter_map(|kernel| kernel.symbol().to_str().ok()));

    let lines = |text: &str| -> Vec<String> {
        let code = text.lines().filter_map(|line| line.split("//").next());
        code.map(|line| join(line.split_whitespace(), " ").replace(", ", ",")).filter(|line| !line.is_empty()).collect()
    };
    format!("{}\n{}", lines(&module[..starts[0]]).join("\n"), wrapped(lines(&used.concat()), " "))
}

/// The definition of `kernel_text`, the function that gives the text for `cuModuleLoadData`.
pub fn definition(kernels: &[Kernel]) -> String {
    let quoted = |line: &str| format!("\"{}\\n\"", line.replace('\\', "\\\\").replace('"', "\\\""));
    format!(
        "static const char *kernel_text(void) {{\n    return\n{};\n}}",
        join(cut(kernels).lines().map(quoted), "\n")
    )
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn a_cut_has_one_kernel_and_every_function_that_it_calls() {
        for &kernel in Kernel::VARIANTS {
            let text = cut(&[kernel]);
            assert!(text.starts_with(".version") && !text.contains("//"));
            assert_eq!(text.matches(".entry").count(), 1);
            assert!(text.contains(&format!(".entry {}(", kernel.symbol().to_string_lossy())));
            for function in words(&text).filter(|word| word.starts_with("_ZN") && !word.contains("_param_")) {
                assert!(text.contains(&format!("{function}(")), "{kernel:?} lacks {function}");
            }
        }
        assert!(!cut(&[Kernel::Delay]).contains(".func"));
    }
}
