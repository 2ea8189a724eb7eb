//! `copycheck completions` and `copycheck man`, both made from the definition of the command line.

use std::io::{self, Write};

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;
use super::exit::{Error, Exit};
use super::output::Destination;

fn print(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<Exit, Error> {
    let mut text = Vec::new();
    write(&mut text).map_err(|error| Error::bad_input(error.to_string()))?;
    Destination::Stdout.write(&String::from_utf8_lossy(&text)).map(|()| Exit::Passed)
}

/// The command line without the worker's command, which completions would offer even though it is hidden.
fn public() -> Command {
    let whole = Cli::command();
    let commands = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let (about, status) =
        (whole.get_about().cloned().unwrap_or_default(), whole.get_after_help().cloned().unwrap_or_default());
    let top = Command::new("copycheck").version(env!("CARGO_PKG_VERSION")).about(about).after_help(status);
    top.subcommands(commands).subcommand_required(true).disable_help_subcommand(true)
}

pub fn completions(shell: Shell) -> Result<Exit, Error> {
    print(|text| {
        clap_complete::generate(shell, &mut public(), "copycheck", text);
        Ok(())
    })
}

/// It first turns hyphenation off for the page, so that options and variables can be searched for and copied.
const DESCRIPTION: &str = r".nr HY 0
.nh
.SH DESCRIPTION
One thread for each GPU binds its own context and makes round trips:
it fills memory, copies it to an array, clears it and copies it back.
Every byte is compared at every step.
The NVIDIA driver is loaded at run time, and no CUDA toolkit is needed.
.PP
Each command has a section below, and takes \fB\-\-help\fR.
An option on the command line overrides its environment variable.
";

const EXAMPLES: &str = r".SH EXAMPLES
.TP
.B copycheck run \-\-expect\-gpus 8 \-\-json report.json
Test a machine that should have eight GPUs, and save the report.
.TP
.B copycheck diff before.json after.json
See what a driver upgrade changed.
.TP
.B copycheck lab list
Find the scenario that shows a context bug.
";

/// One page, with a section for each command.
pub fn man() -> Result<Exit, Error> {
    let mut command = public().disable_help_flag(true);
    command.build();
    print(|text| {
        let usage = "copycheck COMMAND [OPTIONS]\ncopycheck --help | --version";
        let page = Man::new(command.clone().override_usage(usage)).title("COPYCHECK");
        page.render_title(text)?;
        page.render_name_section(text)?;
        page.render_synopsis_section(text)?;
        write!(text, "{DESCRIPTION}")?;
        write_status(&command, text)?;
        write!(text, "{EXAMPLES}")?;
        write_command(&command, text)
    })
}

fn write_status(command: &Command, text: &mut Vec<u8>) -> io::Result<()> {
    let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    after.strip_prefix("Exit status: ").map_or(Ok(()), |status| writeln!(text, ".SH \"EXIT STATUS\"\n{status}"))
}

/// Adds an option's values and variable to its help. The generator would give each value a paragraph, and no variable.
fn described(argument: Arg) -> Arg {
    let mut help = argument.get_long_help().or(argument.get_help()).map(ToString::to_string).unwrap_or_default();
    let values = argument.get_possible_values();
    // Values that have help of their own do need a paragraph each.
    let is_brief = values.iter().all(|value| value.get_help().is_none());
    let names: Vec<&str> = values.iter().filter(|value| !value.is_hide_set()).map(|value| value.get_name()).collect();
    if is_brief && !names.is_empty() {
        help += &format!(" [values: {}]", names.join(", "));
    }
    if let Some(variable) = argument.get_env() {
        help += &format!(" [env: {}]", variable.display());
    }
    argument.long_help(help.trim().to_owned()).hide_possible_values(is_brief && !names.is_empty())
}

fn write_command(command: &Command, text: &mut Vec<u8>) -> io::Result<()> {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|command| write_command(command, text));
    }
    // The generator's own synopsis lists every option, without its value.
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ").to_owned();
    let (page, mut sections) = (Man::new(command.clone().override_usage(usage).mut_args(described)), Vec::new());
    page.render_description_section(&mut sections)?;
    page.render_synopsis_section(&mut sections)?;
    page.render_options_section(&mut sections)?;
    write_status(command, &mut sections)?;
    // A page's sections become subsections of the command's.
    let sections = String::from_utf8_lossy(&sections).replace(".SH DESCRIPTION\n", "").replace("\n.SH ", "\n.SS ");
    writeln!(text, ".SH \"{}\"\n{}", command.get_bin_name().unwrap_or_default().to_uppercase(), sections.trim_end())
}
