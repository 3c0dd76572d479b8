//! Finds and reads the settings files.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use ibmcast_core::printable;
use ibmcast_core::settings::{Override, Settings, SourceFile};

/// The main file, unless `--config` names another.
pub(crate) const DEFAULT_PATH: &str = "/etc/ibmcast/ibmcast.toml";

const DROP_IN_DIRECTORY: &str = "conf.d";
const LARGEST_MIB: u64 = 1;

/// Reads the main file, then `conf.d/*.toml` beside it in name order, then `overrides`.
///
/// With no `path` the main file is [`DEFAULT_PATH`], and may be absent.
pub(crate) fn load(path: Option<&Path>, overrides: &[Override]) -> anyhow::Result<Settings> {
    let main = path.unwrap_or(Path::new(DEFAULT_PATH));
    let files = read_all(main, path.is_some())?;
    Ok(Settings::parse(&files, overrides)?)
}

fn read_all(main: &Path, required: bool) -> anyhow::Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    if required || !is_absent(main) {
        files.push(read(main)?);
    }
    let directory = main.with_file_name(DROP_IN_DIRECTORY);
    for path in drop_ins(&directory).with_context(|| format!("cannot list {}", name(&directory)))? {
        files.push(read(&path)?);
    }
    Ok(files)
}

/// A dangling link is not absent: its target may be on a file system that is not yet mounted.
fn is_absent(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn drop_ins(directory: &Path) -> io::Result<Vec<PathBuf>> {
    if is_absent(directory) {
        return Ok(Vec::new());
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        // Editors keep their locks and swap files under hidden names.
        if let [first, .., b'.', b't', b'o', b'm', b'l'] = name.as_encoded_bytes()
            && *first != b'.'
        {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> anyhow::Result<SourceFile> {
    let name = name(path);
    let text = read_text(path).with_context(|| format!("cannot read {name}"))?;
    Ok(SourceFile { name, text })
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    // The type comes first, because opening a FIFO would wait for a writer.
    let metadata = fs::metadata(path)?;
    ensure!(!metadata.is_dir(), "it is a directory; name a TOML file");
    ensure!(
        metadata.is_file()
            || fs::canonicalize(path).is_ok_and(|real| real == Path::new("/dev/null")),
        "it is a pipe, socket or device; settings must be in a regular file"
    );
    let limit = LARGEST_MIB << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= limit,
        "it is larger than {LARGEST_MIB} MiB, the limit for a settings file"
    );
    // This follows a byte-order mark. Bytes that are not UTF-8 can do no harm in a comment, and
    // anywhere else their replacement is reported with its line.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "it is binary, not text; save it as UTF-8");
    Ok(text.into_owned())
}

fn name(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::symlink, process::Command};

    use ibmcast_core::settings::Mode;
    use tempfile::TempDir;

    use super::*;

    fn directory_with(files: &[(&str, &[u8])]) -> TempDir {
        let directory = TempDir::new().unwrap();
        fs::create_dir(directory.path().join(DROP_IN_DIRECTORY)).unwrap();
        for (name, contents) in files {
            fs::write(directory.path().join(name), contents).unwrap();
        }
        directory
    }

    #[test]
    fn drop_ins_follow_in_name_order_even_with_no_main_file() {
        let directory = directory_with(&[
            ("conf.d/20-b.toml", b"b"),
            ("conf.d/10-a.toml", b"a"),
            ("conf.d/30-c.toml.rpmsave", b"ignored"),
            ("conf.d/.#10-a.toml", b"ignored"),
        ]);
        symlink("/dev/null", directory.path().join("conf.d/40-masked.toml")).unwrap();
        let main = directory.path().join("ibmcast.toml");
        let texts = || -> Vec<_> {
            read_all(&main, false).unwrap().into_iter().map(|file| file.text).collect()
        };
        assert_eq!(texts(), ["a", "b", ""]);
        fs::write(&main, "main").unwrap();
        assert_eq!(texts(), ["main", "a", "b", ""]);
    }

    #[test]
    fn encodings_that_editors_save_mean_the_same() {
        let text = "\u{feff}# für ib0\r\nmode = \"off\"\r\n";
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for contents in [text.as_bytes(), &utf16, b"# f\xfcr ib0\nmode = \"off\""] {
            let directory = directory_with(&[("a.toml", contents)]);
            let settings = load(Some(&directory.path().join("a.toml")), &[]).unwrap();
            assert_eq!(settings.for_interface("ib0", None).mode, Mode::Off);
        }
    }

    #[test]
    fn what_is_no_settings_file_is_refused_with_the_reason() {
        let directory =
            directory_with(&[("binary", b"\x7fELF\0\0"), ("huge", &vec![b'#'; (1 << 20) + 1])]);
        let path = |name| directory.path().join(name);
        assert!(Command::new("mkfifo").arg(path("fifo")).status().unwrap().success());
        for (name, reason) in [
            ("missing", "No such file"),
            ("conf.d", "a directory"),
            ("fifo", "a pipe"),
            ("binary", "binary, not text"),
            ("huge", "larger than 1 MiB"),
        ] {
            let message = format!("{:#}", load(Some(&path(name)), &[]).unwrap_err());
            assert!(message.contains(name) && message.contains(reason), "{message}");
        }
    }

    #[test]
    fn a_dangling_link_is_not_taken_for_the_defaults() {
        let directory = directory_with(&[]);
        let main = directory.path().join("ibmcast.toml");
        symlink("unmounted/ibmcast.toml", &main).unwrap();
        assert!(read_all(&main, false).is_err());
    }
}
