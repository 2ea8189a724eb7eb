//! `copycheck completions` and `copycheck man`, both made from the definition of the command line.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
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

/// One page, with a section for each command.
pub fn man() -> Result<Exit, Error> {
    let mut command = public();
    command.build();
    print(|text| {
        let page = Man::new(command.clone());
        page.render_title(text)?;
        page.render_name_section(text)?;
        page.render_synopsis_section(text)?;
        writeln!(text, ".SH \"EXIT STATUS\"\n{}", command.get_after_help().cloned().unwrap_or_default())?;
        command.get_subcommands().try_for_each(|command| write_command(command, text))
    })
}

fn write_command(command: &Command, text: &mut Vec<u8>) -> io::Result<()> {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|command| write_command(command, text));
    }
    let (page, mut sections) = (Man::new(command.clone()), Vec::new());
    page.render_description_section(&mut sections)?;
    page.render_synopsis_section(&mut sections)?;
    page.render_options_section(&mut sections)?;
    // A page's sections become subsections of the command's.
    let sections = String::from_utf8_lossy(&sections).replace(".SH DESCRIPTION\n", "").replace("\n.SH ", "\n.SS ");
    writeln!(text, ".SH \"{}\"\n{}", command.get_bin_name().unwrap_or_default().to_uppercase(), sections.trim_end())
}
