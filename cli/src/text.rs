//! Reads text files, whichever editor wrote them.

use std::io::Read;

use anyhow::{Result, ensure};

/// UTF-8, or what a byte-order mark says: PowerShell and spreadsheets write UTF-16.
pub(crate) fn read_text(source: impl Read, max_mib: usize) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(((max_mib as u64) << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= max_mib << 20, "the file is larger than {max_mib} MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "the file is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}
