//! Writes a tree so that it is read back as the same tree.
//!
//! A field's type decides what a bare `yes` or `1.30` means, and a tree does not know its types. So a scalar that had
//! no quotes gets none, and every other keeps some.

use super::{Data, Entry, Node};

const INDENT: &str = "  ";

/// The tree as one document.
pub fn write(root: &Node) -> String {
    Writer { text: String::new(), shows_origins: false }.document(root)
}

/// The same, with a comment after each value that names the file and line where it was written.
pub fn write_with_origins(root: &Node) -> String {
    Writer { text: String::new(), shows_origins: true }.document(root)
}

struct Writer {
    text: String,
    shows_origins: bool,
}

impl Writer {
    fn document(mut self, root: &Node) -> String {
        for entry in root.entries() {
            self.entry(entry, 0);
        }
        self.text
    }

    /// The caller has written the line's indentation.
    fn entry(&mut self, entry: &Entry, depth: usize) {
        self.text += &key(&entry.key);
        self.text.push(':');
        self.value(&entry.value, depth + 1);
    }

    /// Writes what follows a `:` or a `-`. `depth` is that of the lines inside the value.
    fn value(&mut self, node: &Node, depth: usize) {
        match &node.data {
            Data::Map(entries) if entries.is_empty() => self.end_line("{}", node),
            Data::List(items) if items.is_empty() => self.end_line("[]", node),
            Data::Map(entries) => {
                self.text.push('\n');
                for entry in entries {
                    self.text += &INDENT.repeat(depth);
                    self.entry(entry, depth);
                }
            }
            Data::List(items) => {
                self.text.push('\n');
                items.iter().for_each(|item| self.item(item, depth));
            }
            Data::Scalar { text, plain: true } if can_stay_bare(text) => self.end_line(text, node),
            Data::Scalar { text, .. } if fits_a_block(text) => self.block(text, node, depth),
            Data::Scalar { text, .. } => self.end_line(&quoted(text), node),
        }
    }

    fn item(&mut self, item: &Node, depth: usize) {
        self.text += &INDENT.repeat(depth);
        self.text.push('-');
        let Some((first, rest)) = item.entries().split_first() else { return self.value(item, depth + 1) };
        self.text.push(' ');
        self.entry(first, depth + 1);
        for entry in rest {
            self.text += &INDENT.repeat(depth + 1);
            self.entry(entry, depth + 1);
        }
    }

    fn block(&mut self, text: &str, node: &Node, depth: usize) {
        self.end_line(if text.ends_with('\n') { "|" } else { "|-" }, node);
        for line in text.lines() {
            if !line.is_empty() {
                self.text += &INDENT.repeat(depth);
                self.text += line;
            }
            self.text.push('\n');
        }
    }

    fn end_line(&mut self, value: &str, node: &Node) {
        if !value.is_empty() {
            self.text.push(' ');
            self.text += value;
        }
        if self.shows_origins {
            self.text += &format!("  # {}", node.span.to_string().replace(needs_escape, "?"));
        }
        self.text.push('\n');
    }
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Brackets, and a tag such as `!!int`, let some text stand without quotes that cannot on a line of its own.
fn can_stay_bare(text: &str) -> bool {
    let is_indicator = matches!(text, "-" | "?") || text.ends_with(':') || text.starts_with(['|', '>', '%']);
    !is_indicator && !text.contains(needs_escape)
}

/// Whether a literal block holds the text with no indicator of indentation, and no blank line at its end.
fn fits_a_block(text: &str) -> bool {
    let is_printable = text.chars().all(|character| matches!(character, '\n' | '\t') || !needs_escape(character));
    let has_only_spaces = |line: &str| !line.is_empty() && line.trim().is_empty();
    text.contains('\n')
        && is_printable
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(has_only_spaces)
}

fn key(text: &str) -> String {
    let is_simple = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_./".contains(character));
    let is_keyword = ["true", "false", "null"].iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_simple && !is_keyword && !super::plain::is_misread(text) { text.to_owned() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
    let mut written = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => written.extend(['\\', character]),
            '\n' => written += "\\n",
            _ if needs_escape(character) => written += &format!("\\u{:04x}", u32::from(character)),
            _ => written.push(character),
        }
    }
    written + "\""
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::diag::Source;
    use crate::yaml::parse;

    fn read(text: &str) -> Node {
        parse(&Source::new("f.yaml", text)).unwrap_or_else(|error| panic!("{error}:\n{text}")).remove(0).root
    }

    #[test]
    fn quotes_stay_as_they_were() {
        let tree = read("a: [yes, 'yes', 1.30, ~, [], [x], {b: , on: \"x\\ny\\n\"}]\n'<<': {}");
        let expected = "a:\n  - yes\n  - \"yes\"\n  - 1.30\n  - ~\n  - []\n  -\n    - x\n  - b:\n    \"on\": |\n      x\n      y\n\"<<\": {}\n";
        assert_eq!(write(&tree), expected);
        assert_eq!(write(&read(&write_with_origins(&tree))), expected);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn any_text_is_read_back(text in "[-a:#'\"\\\\|. \n\n\t\r\u{85}\u{a0}\u{2028}\u{feff}é]{0,8}") {
            let json = serde_json::json!({"list": [&text, {&text: &text}], "last": &text});
            let tree = Node::of(&json.into(), &read("a: b").span);
            prop_assert_eq!(read(&write(&tree)).to_value(), tree.to_value());
            prop_assert_eq!(read(&write_with_origins(&tree)).to_value(), tree.to_value());
        }
    }
}
