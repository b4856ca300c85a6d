//! Recognises credentials that the user has not marked. It errs towards hiding, and is no substitute for the mark.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A setting whose name holds one of these is taken for a credential.
const SECRET_WORDS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "licensekey",
    "encryptionkey",
    "signingkey",
    "keydata",
];
/// These count only as the last word of a name, as in `registry_auth`.
const SECRET_LAST_WORDS: [&str; 5] = ["auth", "authorization", "pass", "pwd", "dsn"];
/// A name that ends in one of these says where a credential is or how it is used, and does not hold it.
const HARMLESS_ENDINGS: [&str; 18] = [
    "name",
    "namespace",
    "ref",
    "file",
    "path",
    "dir",
    "config",
    "ttl",
    "seconds",
    "expiration",
    "source",
    "patch",
    "audience",
    "mode",
    "provider",
    "httptokens",
    "metadatatokens",
    "pullsecrets",
];

/// The patterns are constants, which the tests compile. Were one wrong, everything would be hidden.
static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"PRIVATE KEY|AGE-SECRET-KEY-",
        r"://[^/\s:@]*:[^/\s@]+@",
        r"(?i:\bbearer)\s+[^\s$]",
        r"\s(-u|--user)[ =]\S+:[^\s$]",
        r"\b(AKIA|ASIA)[A-Z0-9]{16}\b",
        r"\beyJ[\w-]{8,}\.[\w-]{8,}",
        r"\b(gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{10,}",
        r"hooks\.slack\.com/",
        r#"(?m:^\s*"?kind"?:\s*"?Secret\b)"#,
    ];
    Regex::new(&forms.join("|")).ok()
});
/// `NAME=VALUE`, `NAME: VALUE` or `--NAME VALUE`.
static ASSIGNMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^(?:["']?[ \t]*=|["']?:[ \t]|["']:|([ \t]))[ \t]*["']?([^\s"',]*)"#).ok());

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

pub(super) fn is_harmless_name(name: &str) -> bool {
    let name = letters(name);
    HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let last_word = name.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default().to_lowercase();
    let joined = letters(name);
    let has_secret_word = SECRET_WORDS.iter().any(|word| joined.contains(word));
    (has_secret_word || SECRET_LAST_WORDS.contains(&last_word.as_str())) && !is_harmless_name(name)
}

/// A switch cannot be a credential, and a shell variable only refers to one.
pub(super) fn is_harmless_value(value: &str) -> bool {
    ["", "true", "false"].contains(&value) || value.starts_with('$')
}

/// Whether the text gives a value to a name that credentials go by.
fn assigns_secret(text: &str) -> bool {
    let Some(assignment) = &*ASSIGNMENT else { return true };
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let mut rest = text;
    while let Some(start) = rest.find(is_in_name) {
        let end = rest[start..].find(|c| !is_in_name(c)).map_or(rest.len(), |length| start + length);
        let name = &rest[start..end];
        rest = &rest[end..];
        if is_secret_name(name)
            && let Some(found) = assignment.captures(rest)
        {
            // Only a flag takes its value after a mere space.
            let is_prose = found.get(1).is_some() && !name.starts_with("--");
            if !is_prose && !is_harmless_value(&found[2]) {
                return true;
            }
        }
    }
    false
}

/// Whether a text looks as if it held a credential.
pub(super) fn holds_secret(text: &str) -> bool {
    CREDENTIAL.as_ref().is_none_or(|pattern| pattern.is_match(text)) || assigns_secret(text)
}

/// A long word of small letters, capitals and digits, as generated keys are.
fn holds_random_word(text: &str) -> bool {
    let is_random = |word: &str| {
        let count = |is: fn(&char) -> bool| word.chars().filter(is).count();
        word.len() >= 24
            && count(char::is_ascii_digit) >= 2
            && count(char::is_ascii_uppercase) >= 4
            && count(char::is_ascii_lowercase) >= 4
    };
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(is_random)
}

/// A file can be a bare credential, with nothing in its text that says so. Its name and its words count too.
pub(super) fn is_secret_file(path: &str, text: &str) -> bool {
    let path = path.to_lowercase();
    let has_secret_name = SECRET_WORDS.iter().any(|word| letters(&path).contains(word))
        || [".key", "key.pem", ".env", "kubeconfig", ".netrc"].iter().any(|ending| path.ends_with(ending));
    has_secret_name || holds_secret(text) || holds_random_word(text)
}
