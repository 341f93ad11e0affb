//! Makes an agent's Markdown harmless, since Fossil shows a ticket's Markdown raw.
//!
//! Safety does not rest on agreeing with Fossil about what is code: wherever it stands, no tag, no
//! image and no link with another scheme than HTTP survives. The parser only decides what reads well.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// Characters that could begin markup, and the entities that show them as text.
const ENTITIES: [(char, &str); 11] = [
    ('&', "&amp;"),
    ('<', "&lt;"),
    ('>', "&gt;"),
    ('[', "&#91;"),
    (']', "&#93;"),
    ('(', "&#40;"),
    (':', "&#58;"),
    ('`', "&#96;"),
    ('*', "&#42;"),
    ('_', "&#95;"),
    ('\\', "&#92;"),
];

fn entity(character: char) -> Option<&'static str> {
    ENTITIES.iter().find(|(it, _)| *it == character).map(|(_, entity)| *entity)
}

fn is_web_address(target: &str) -> bool {
    let target = target.trim_start_matches(' ');
    ["http://", "https://", "#"].iter().any(|start| target.starts_with(start))
}

/// Whether the character at the start of `rest` would open a tag, an image or an unsafe link.
fn is_live(before: &str, rest: &str) -> bool {
    let mut characters = rest.chars();
    let (first, after) = (characters.next(), characters.as_str());
    let closes_label = || before.trim_end().ends_with(']');
    match first {
        Some('<') => !after.starts_with([' ', '=', '\n']),
        Some('[') => before.ends_with('!'),
        Some('(') => closes_label() && !is_web_address(after),
        Some(':') => before.ends_with(']') && !is_web_address(after),
        _ => false,
    }
}

fn has_live(text: &str) -> bool {
    text.char_indices().any(|(at, _)| is_live(&text[..at], &text[at..]))
}

fn push_prose(out: &mut String, prose: &str) {
    for (at, character) in prose.char_indices() {
        // A stray backtick could pair with the fence of the report that follows.
        let is_live = character == '`' || is_live(out, &prose[at..]);
        match entity(character).filter(|_| is_live) {
            Some(entity) => *out += entity,
            None => out.push(character),
        }
    }
}

/// Text that shows exactly as it is, inside a line of Markdown or an HTML element.
pub fn literal(text: &str) -> String {
    let mut out = String::new();
    for character in text.chars().filter(|it| !it.is_control() || matches!(it, '\n' | '\t')) {
        match entity(character).filter(|_| !matches!(character, '(' | ':')) {
            Some(entity) => out += entity,
            None => out.push(character),
        }
    }
    out
}

/// Text for a check-in's comment, which Fossil reads as wiki markup.
pub fn comment(text: &str) -> String {
    printable(text).replace('<', "&lt;").replace('[', "&#91;")
}

/// Undoes `comment`, for a model or a terminal.
pub fn from_comment(text: &str) -> String {
    text.replace("&lt;", "<").replace("&#91;", "[")
}

/// A path or a command inside a line of Markdown.
pub fn code(text: &str) -> String {
    if has_live(text) || text.contains(|it: char| it == '`' || it.is_control()) || text.is_empty() {
        format!("<code>{}</code>", literal(text).replace('\n', " "))
    } else {
        format!("`{text}`")
    }
}

/// A link to an artifact or a record, which shows the start of its hash.
pub fn link(hash: &str) -> String {
    format!("[{0}]({0})", crate::short(hash))
}

/// A program's output as a block of its own.
pub fn block(text: &str) -> String {
    let text = printable(text);
    let text = text.trim_end();
    if has_live(text) || text.contains("```") {
        format!("<pre><code>{}</code></pre>", literal(text))
    } else {
        format!("```\n{text}\n```")
    }
}

/// Drops a terminal's escape sequences and every control character but newline and tab.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\x1b' if characters.next_if_eq(&'[').is_some() => {
                characters.find(|it| ('@'..='~').contains(it));
            }
            '\x1b' if characters.next_if_eq(&']').is_some() => {
                while characters.next_if(|it| !it.is_control()).is_some() {}
            }
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            it if it.is_control() && !matches!(it, '\n' | '\t') => {}
            it => out.push(it),
        }
    }
    out
}

pub fn markdown(text: &str) -> String {
    let text = printable(text);
    let (mut out, mut done, mut content) = (String::new(), 0, String::new());
    for (event, range) in Parser::new(&text).into_offset_iter() {
        let source = &text[range.clone()];
        let shown = match event {
            Event::Code(_) if !has_live(source) => source.to_owned(),
            Event::Code(content) => code(&content),
            Event::Start(Tag::CodeBlock(_)) => {
                content.clear();
                continue;
            }
            Event::Text(part) => {
                content += &part;
                continue;
            }
            Event::End(TagEnd::CodeBlock) if !has_live(source) && is_closed(source) => {
                source.into()
            }
            Event::End(TagEnd::CodeBlock) => format!("\n{}\n\n", block(&content)),
            _ => continue,
        };
        push_prose(&mut out, &text[done.min(range.start)..range.start]);
        if is_live(&out, &shown) && !shown.starts_with("<code>") {
            push_prose(&mut out, &shown);
        } else {
            out += &shown;
        }
        done = range.end;
    }
    push_prose(&mut out, &text[done..]);
    out.trim_end().to_owned()
}

fn is_closed(block: &str) -> bool {
    let is_fence = |line: &&str| line.contains("```") || line.contains("~~~");
    block.lines().filter(is_fence).count() % 2 == 0
}

/// Undoes `markdown`, for a model, a terminal or a page that shows Markdown safely itself. Code
/// that `markdown` left alone is left alone, so that an entity in it keeps its characters.
pub fn as_written(text: &str) -> String {
    let (mut out, mut done) = (String::new(), 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) && range.start >= done
        {
            out += &restore(&text[done..range.start]);
            out += &text[range.clone()];
            done = range.end;
        }
    }
    out + &restore(&text[done..])
}

/// Turns entities and the tags for code back into what they stand for.
fn restore(text: &str) -> String {
    let mut text = (text.replace("<pre><code>", "```\n").replace("</code></pre>", "\n```"))
        .replace("<code>", "`")
        .replace("</code>", "`");
    for (character, entity) in ENTITIES.iter().rev() {
        text = text.replace(entity, character.encode_utf8(&mut [0; 4]));
    }
    text
}
