//! Others' Markdown as HTML that can do nothing: no tag of theirs, no image, only web links.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const FOLDED_LINES: usize = 30;
const FOLDED_BYTES: usize = 3_000;

pub fn is_web_address(target: &str) -> bool {
    target.starts_with("https://") || target.starts_with("http://")
}

/// Whether the marks round `range` are meant as emphasis. Those in `__init__.py` and `2*3*4` are not.
fn is_emphasis(text: &str, range: &Range<usize>) -> bool {
    let (before, after) =
        (text[..range.start].chars().next_back(), text[range.end..].chars().next());
    !text[range.start..].starts_with('_')
        && before.is_none_or(|it| !it.is_alphanumeric() && !"/.)]".contains(it))
        && after.is_none_or(|it| !it.is_alphanumeric() && it != '/')
}

/// Markdown's events, with the marks and entities that belong to code left as they were typed.
fn events(text: &str) -> impl Iterator<Item = Event<'_>> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    Parser::new_ext(text, options).into_offset_iter().map(move |(event, range)| {
        let source = &text[range.clone()];
        let marks = match &event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => {
                1 + usize::from(source.starts_with("~~"))
            }
            Event::Text(_) if source.starts_with('&') => return Event::Text(source.into()),
            _ => return event,
        };
        match source.get(..marks) {
            Some(marks) if !is_emphasis(text, &range) => Event::Text(marks.into()),
            _ => event,
        }
    })
}

/// A line of others' Markdown, with its code marked and all other markup left out.
pub fn summary(text: &str) -> Markup {
    html! {
        @for event in events(text) {
            @match event {
                Event::Code(code) => code { (&*code) },
                Event::Text(part) | Event::Html(part) | Event::InlineHtml(part) => (&*part),
                Event::SoftBreak | Event::HardBreak => " ",
                _ => {}
            }
        }
    }
}

/// Markdown of which only the start shows, if it is long, until the reader asks for the rest.
pub fn folded(text: &str) -> Markup {
    let lines = text.lines().count();
    html! {
        @if lines > FOLDED_LINES || text.len() > FOLDED_BYTES {
            div.ocx-long { (markdown(text)) details { summary { "The whole text" } } }
        } @else {
            (markdown(text))
        }
    }
}

pub fn markdown(text: &str) -> Markup {
    let mut open_links = Vec::new();
    let events = events(text).map(|event| match event {
        Event::Html(tags) | Event::InlineHtml(tags) => Event::Text(tags),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Image { .. }) => Event::Text("[image: ".into()),
        Event::End(TagEnd::Image) => Event::Text("]".into()),
        Event::Start(Tag::Link { dest_url, .. }) => {
            let is_link = is_web_address(&dest_url);
            open_links.push(is_link);
            let target = html! { (dest_url) }.into_string();
            let tag = format!("<a rel=\"nofollow noreferrer\" href=\"{target}\">");
            Event::InlineHtml(if is_link { tag.into() } else { "".into() })
        }
        Event::End(TagEnd::Link) => {
            Event::InlineHtml(if open_links.pop() == Some(true) { "</a>" } else { "" }.into())
        }
        Event::SoftBreak => Event::HardBreak,
        other => other,
    });
    let mut out = String::new();
    pulldown_cmark::html::push_html(&mut out, events);
    html! { div.ocx-text { (PreEscaped(out)) } }
}

/// One of our own sentences, in which backticks mark names.
pub fn line(text: &str) -> Markup {
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::markdown;

    #[test]
    fn markup_stays_text() {
        let text = "<script>a()</script>\n\nx <img src=http://h/a onerror=b()> ![i](http://h/b) \
            [j](javascript:c()) <data:text/html,d> [k][r] [ok](https://h/\"x)\n\n[r]: //h/c\n\n\
            ```\"><form>\n</code><iframe>\n```\n\n<form action=http://h>";
        let shown = markdown(text).into_string();
        let tags = shown.split('<').skip(1).map(|tag| tag.split('>').next().unwrap());
        let mut opened: Vec<_> = tags.filter(|tag| !tag.starts_with('/')).collect();
        opened.retain(|tag| !["p", "pre", "code", "div class=\"ocx-text\""].contains(tag));
        assert_eq!(opened, ["a rel=\"nofollow noreferrer\" href=\"https://h/&quot;x\""]);
        assert!(shown.contains("&lt;script&gt;a()&lt;/script&gt;"), "{shown}");
    }
}
