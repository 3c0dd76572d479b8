//! `ibmcast manuals`: man pages and shell completions, for packages and `make install`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap_complete::{Shell, generate};

use crate::exit::Exit;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "ibmcast"),
    (Shell::Zsh, "zsh/site-functions", "_ibmcast"),
    (Shell::Fish, "fish/vendor_completions.d", "ibmcast.fish"),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// A directory laid out as /usr/share is, such as /usr/local/share
    share: PathBuf,
}

pub(crate) fn run(arguments: &Arguments, mut command: clap::Command) -> anyhow::Result<Exit> {
    let mut write = || {
        let pages = arguments.share.join("man/man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(command.clone(), pages)?;
        for (shell, directory, name) in COMPLETIONS {
            let mut script = Vec::new();
            generate(shell, &mut command, "ibmcast", &mut script);
            let directory = arguments.share.join(directory);
            fs::create_dir_all(&directory)?;
            fs::write(directory.join(name), script)?;
        }
        std::io::Result::Ok(Exit::Fine)
    };
    write().with_context(|| format!("cannot write under {}", arguments.share.display()))
}
