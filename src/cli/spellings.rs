//! Rewrites the spellings that kops's flag parser takes, and clap does not, before clap reads them.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

/// The arguments, the program's name included, as clap must see them. `definition` gives the flags.
pub fn normalized(arguments: impl Iterator<Item = OsString>, definition: fn() -> Command) -> Vec<OsString> {
    let arguments = with_counted_verbosity(arguments);
    if arguments.iter().any(|argument| assigned_boolean(argument).is_some()) {
        return with_bare_switches(arguments, definition());
    }
    arguments
}

/// Reads a boolean in any of the forms that kops takes.
pub fn parse_boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err("use true or false"),
    }
}

/// The two parts of an argument such as `--bastion=true`.
fn assigned_boolean(argument: &OsString) -> Option<(&str, bool)> {
    let (flag, value) = argument.to_str()?.split_once('=')?;
    Some((flag, parse_boolean(value).ok()?))
}

/// The command's flag that a word such as `--yes` or `-y` names.
fn find_flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| match word.strip_prefix("--") {
        Some(long) => flag.get_long() == Some(long) || flag.get_all_aliases().unwrap_or_default().contains(&long),
        None => flag.get_short().is_some_and(|short| word == format!("-{short}")),
    })
}

/// Turns `--switch=true` into `--switch`, and drops `--switch=false`. As in kops, the last mention of a switch counts.
///
/// Were switches declared to take a value instead, clap would count `--yes=false` as a conflict with `--dry-run`.
fn with_bare_switches(arguments: Vec<OsString>, mut root: Command) -> Vec<OsString> {
    root.build();
    let mut command = &root;
    let mut arguments = arguments.into_iter();
    let mut rewritten: Vec<OsString> = arguments.next().into_iter().collect();
    while let Some(argument) = arguments.next() {
        if let Some((word, is_on)) = assigned_boolean(&argument)
            && let Some(switch) = find_flag(command, word)
            && matches!(switch.get_action(), ArgAction::SetTrue)
        {
            rewritten.retain(|earlier| find_flag(command, &earlier.to_string_lossy()) != Some(switch));
            if is_on {
                rewritten.push(word.into());
            }
            continue;
        }
        let word = argument.to_string_lossy().into_owned();
        rewritten.push(argument);
        if word == "--" {
            rewritten.extend(arguments.by_ref());
        } else if let Some(subcommand) = command.find_subcommand(&word) {
            command = subcommand;
        } else if find_flag(command, &word).is_some_and(takes_next_word) {
            rewritten.extend(arguments.next());
        }
    }
    rewritten
}

fn takes_next_word(flag: &Arg) -> bool {
    flag.get_action().takes_values() && !flag.is_require_equals_set()
}

/// kops takes a level from 0 to 10, as `-v 4`, `-v=4`, `-v4` or `--v=4`. Here it becomes as many `-v` as fit it.
fn with_counted_verbosity(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let (mut arguments, mut counted) = (arguments.peekable(), Vec::new());
    let level = |text: &str| text.parse::<usize>().ok().filter(|level| *level <= 10);
    while let Some(argument) = arguments.next() {
        let rest = argument.to_str().and_then(|text| text.strip_prefix("--v").or(text.strip_prefix("-v")));
        let given = match rest {
            Some("") => {
                arguments.next_if(|next| next.to_str().and_then(level).is_some()).and_then(|next| level(next.to_str()?))
            }
            Some(rest) => level(rest.trim_start_matches('=')),
            None => None,
        };
        match given {
            Some(level) => counted.extend(std::iter::repeat_n("-v".into(), level.div_ceil(4))),
            None => counted.push(argument),
        }
    }
    counted
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use crate::cli::program::Cli;

    fn normalized(words: &str) -> String {
        super::normalized(words.split(' ').map(Into::into), Cli::command).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn kopss_levels_are_counted() {
        assert_eq!(normalized("a -v 2 b --v=10 -v0"), "a -v b -v -v -v");
        assert_eq!(normalized("-v a.io -vv --version -v"), "-v a.io -vv --version -v");
    }

    #[test]
    fn a_switch_takes_a_boolean_and_its_last_mention_counts() {
        assert_eq!(normalized("prov --state get update cluster --yes=true"), "prov --state get update cluster --yes");
        assert_eq!(normalized("prov update cluster -y --prune=1 --yes=false"), "prov update cluster --prune");
    }

    #[test]
    fn other_flags_are_left_for_clap_to_judge() {
        for line in ["prov get --yes=false", "prov validate cluster --count=1", "prov update cluster --yes=maybe"] {
            assert_eq!(normalized(line), line);
        }
    }
}
