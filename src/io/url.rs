//! URLs, whose passwords and signatures must never be shown or stored.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

/// Query parameters that are known to be no secret.
const PUBLIC_PARAMETERS: [&str; 3] = ["download", "raw", "versionId"];
/// A query with one of these in it is no pattern, even in a store.
const SECRET_WORDS: [&str; 5] = ["&", "sig", "token", "secret", "password"];

/// It prints without its secrets, also as `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    /// In lower case, as is the host.
    pub scheme: String,
    /// What stands in front of the host's `@`.
    pub credentials: Option<String>,
    host: String,
    /// What follows the host's slash, as it was written.
    pub key: String,
    pub query: Option<String>,
}

impl Url {
    /// `None` for a path of the file system.
    pub fn parse(path: &Path) -> Option<Self> {
        let (scheme, rest) = path.to_str()?.split_once(":/")?;
        let scheme = scheme.to_lowercase();
        let is_web = matches!(&*scheme, "http" | "https");
        // Python's `Path` makes one slash of two.
        let rest = rest.strip_prefix('/').or(is_web.then_some(rest))?;
        if scheme.is_empty() || !scheme.chars().all(char::is_alphanumeric) {
            return None;
        }
        let (credentials, rest) = split_credentials(rest, scheme.starts_with("abfs"));
        let rest = if is_web { rest.split('#').next()? } else { rest };
        // In a store, `?` is also a wildcard.
        let is_query = |query: &str| {
            let query = query.to_lowercase();
            is_web || (query.contains('=') && SECRET_WORDS.iter().any(|word| query.contains(word)))
        };
        let (rest, query) = match rest.split_once('?') {
            Some((rest, query)) if is_query(query) => (rest, Some(query.to_owned())),
            _ => (rest, None),
        };
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let credentials = credentials.map(str::to_owned);
        Some(Self { scheme, credentials, host: host.to_lowercase(), key: key.into(), query })
    }

    #[cfg(feature = "object_store")]
    pub fn is_web(&self) -> bool {
        matches!(&*self.scheme, "http" | "https")
    }

    /// Such as `s3://bucket`.
    pub fn root(&self) -> String {
        format!("{}://{}", self.scheme, self.host)
    }

    /// The path of a `file://` URL.
    pub fn local_path(&self) -> Option<PathBuf> {
        let is_local = ["file://", "file://localhost"].contains(&&*self.root());
        is_local.then(|| format!("/{}", percent_decode_str(&self.key).decode_utf8_lossy()).into())
    }

    fn public_query(&self) -> Option<&str> {
        let is_public =
            |pair: &str| PUBLIC_PARAMETERS.contains(&pair.split('=').next().unwrap_or(pair));
        self.query.as_deref().filter(|query| query.split('&').all(is_public))
    }

    /// Whether it has more than it prints.
    pub fn has_secret(&self) -> bool {
        self.credentials.is_some() || self.public_query() != self.query.as_deref()
    }
}

/// Azure's `container@account` is no secret.
fn split_credentials(rest: &str, names_container: bool) -> (Option<&str>, &str) {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // People paste passwords with those three characters unescaped. No port looks like one.
    let is_cut_short = !authority.starts_with('[')
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let at = match authority.rfind('@') {
        Some(_) if names_container && !authority.contains(':') => None,
        None if is_cut_short => rest.find('@'),
        at => at,
    };
    at.map_or((None, rest), |at| (Some(&rest[..at]), &rest[at + 1..]))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.root(), self.key)?;
        self.public_query().map_or(Ok(()), |query| write!(f, "?{query}"))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_never_printed() {
        for (text, shown, has_secret) in [
            ("HTTPS://Host:8/A%2Fb?X-Amz-Signature=x#y", "https://host:8/A%2Fb", true),
            ("https://me:p@ss@host/a", "https://host/a", true),
            ("https://token@host/a@b", "https://host/a@b", true),
            ("https:/me:pw@host/a?sig=1", "https://host/a", true),
            ("s3://key:se/c?ret@bucket/a", "s3://bucket/a", true),
            ("az://box/a?sv=1&sig=2", "az://box/a", true),
            ("https://host/a?download=true", "https://host/a?download=true", false),
            ("https://[::1]:80/a@b", "https://[::1]:80/a@b", false),
            ("abfss://box@account.net/a", "abfss://box@account.net/a", false),
            ("s3://bucket/y?ar=1/a b", "s3://bucket/y?ar=1/a b", false),
        ] {
            let url = Url::parse(text.as_ref()).unwrap();
            assert_eq!((&*format!("{url:?}"), url.has_secret()), (shown, has_secret));
        }
        assert_eq!(
            ["a/b", "c:/d", "./x://y"].map(|text| Url::parse(text.as_ref())),
            [None, None, None]
        );
    }
}
