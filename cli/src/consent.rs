//! Asking before a change that costs money or removes something.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub(crate) struct Consent {
    /// Go on without asking
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Fails unless the user agrees.
    pub(crate) fn ask(&self) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "nothing was changed; give --yes to go on without a terminal");
        eprint!("Go on? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
