//! Which interfaces a section, rule, pin or `-o` option is for.

use std::{fmt, str::FromStr};

use glob::Pattern;

/// The name of one interface, such as Linux would allow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InterfaceName(String);

impl InterfaceName {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for InterfaceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            Scope::Name(name) => Ok(Self(name)),
            Scope::All | Scope::Glob(_) => Err("write one interface's name, not a glob".into()),
        }
    }
}

/// A set of interfaces.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    All,
    Glob(Pattern),
    Name(String),
}

impl Scope {
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::All | Self::Glob(_) => None,
        }
    }

    /// Whether every interface of `other` is one of these. Between two globs only the plain cases
    /// are recognised, so `false` can mean "not known".
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::All, _) => true,
            (Self::Glob(glob), Self::Name(name)) => glob.matches(name),
            (Self::Glob(glob), _) => {
                let stem = glob.as_str().strip_suffix('*');
                self == other || stem.is_some_and(|stem| other.as_str().starts_with(stem))
            }
            (Self::Name(_), _) => self == other,
        }
    }

    /// What every name in it starts with.
    pub(crate) fn stem(&self) -> &str {
        self.as_str().split(['*', '?', '[']).next().unwrap_or_default()
    }

    fn as_str(&self) -> &str {
        match self {
            Self::All => "*",
            Self::Glob(glob) => glob.as_str(),
            Self::Name(name) => name,
        }
    }
}

impl FromStr for Scope {
    type Err = String;

    /// Refuses what no interface can be called, since that would silently never apply.
    fn from_str(text: &str) -> Result<Self, String> {
        /// IFNAMSIZ, less the terminator.
        const LONGEST_NAME: usize = 15;
        /// Keeps a mistaken paste from making matching slow.
        const LONGEST_GLOB: usize = 64;

        let text = text.trim();
        let is_glob = text.contains(['*', '?', '[']);
        let is_plain =
            |c: char| c.is_alphanumeric() || c.is_ascii_graphic() && !"/:,{}|\"".contains(c);
        if text.is_empty() || !text.chars().all(is_plain) {
            Err("write one name such as \"ib0\", or one glob such as \"ib*\" or \"ib[01]\"".into())
        } else if is_glob && text.len() <= LONGEST_GLOB {
            let glob = Pattern::new(text).map(Self::Glob);
            glob.map_err(|_| "a glob takes a single *, ? and closed sets such as [01]".into())
        } else if text.len() > LONGEST_NAME {
            Err(format!("an interface's name has at most {LONGEST_NAME} characters"))
        } else {
            Ok(Self::Name(text.into()))
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
