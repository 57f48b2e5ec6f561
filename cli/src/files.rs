//! Finds the files that `-f` names, and reads text files whichever editor wrote them.

mod large;

use std::fs::{self, File};
use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use joiner_core::manifest::Manifests;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_WHOLE_MIB: usize = 8;

pub(crate) fn read_into(manifests: &mut Manifests, paths: &[PathBuf], recursive: bool) -> Result<()> {
    for path in paths {
        if path == Path::new("-") {
            read_file(manifests, "standard input", io::stdin())?;
            continue;
        }
        let files = if path.is_dir() { files_in(path, recursive)? } else { vec![path.clone()] };
        let hint = if recursive { "" } else { "; -R reads the folders within it" };
        ensure!(!files.is_empty(), "{} has no .yaml, .yml or .json file{hint}", path.display());
        for file in files {
            let name = file.display().to_string();
            read_file(manifests, &name, File::open(&file).with_context(|| format!("reading {name}"))?)?;
        }
    }
    Ok(())
}

/// A file that people write is read whole, which allows for more mistakes and tells better of them.
fn read_file(manifests: &mut Manifests, name: &str, mut source: impl Read + Send) -> Result<()> {
    let mut start = Vec::new();
    let read = source.by_ref().take((MAX_WHOLE_MIB as u64) << 20).read_to_end(&mut start);
    if read.with_context(|| format!("reading {name}"))? == MAX_WHOLE_MIB << 20 {
        return large::read_into(manifests, name, io::Cursor::new(start).chain(source));
    }
    Ok(manifests.read(name, &read_text(&start[..], MAX_WHOLE_MIB).with_context(|| format!("reading {name}"))?)?)
}

/// In order of name. Like `kubectl`, it follows no link to a folder.
fn files_in(folder: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries = entries.with_context(|| format!("reading {}", folder.display()))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for path in entries.iter().map(fs::DirEntry::path) {
        if !path.is_dir() {
            let is_manifest =
                path.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)));
            files.extend(is_manifest.then_some(path));
        } else if recursive && !path.is_symlink() {
            files.extend(files_in(&path, true)?);
        }
    }
    Ok(files)
}

/// UTF-8, or what a byte-order mark says: PowerShell and spreadsheets write UTF-16.
pub(crate) fn read_text(source: impl Read, max_mib: usize) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(((max_mib as u64) << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= max_mib << 20, "the file is larger than {max_mib} MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "the file is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}
