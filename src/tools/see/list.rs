//! The tool `list`, which lists tools, records, templates or runners.

use crate::hub::records::Record;
use crate::hub::shown::RecordState;
use crate::setup::join::USUAL_LOGIN;
use crate::template::Template;
use crate::template::runner::{self, RunnerView};
use crate::tools::common::prelude::*;
use crate::tools::common::views::{self, ToolView};

/// Lists the tools, or the hub's records, templates or runners.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct List {
    /// `tools`, `records`, `templates` or `runners`.
    pub what: What,
    /// For runners: the login that would use them. Default: `agent`.
    pub login: Option<String>,
    /// For records: only those that are `open`, `held` or `closed`.
    pub state: Option<RecordState>,
    /// For records: only those whose title holds this.
    #[schemars(extend("x-prose" = "line"))]
    pub text: String,
    /// For records: the most to list. Default: 200.
    pub limit: Option<u32>,
    /// For records: how many to skip.
    pub offset: u32,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum What {
    #[default]
    Tools,
    Records,
    Templates,
    Runners,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listed {
    #[serde(flatten)]
    pub items: Items,
    /// The `offset` of the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Items {
    Tools(Vec<ToolView>),
    Records(Vec<Record>),
    Templates(Vec<TemplateView>),
    Runners(Vec<RunnerView>),
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TemplateView {
    pub name: String,
    pub about: String,
}

impl Tool for List {
    const SPEC: Spec = Spec::new("list", HelpGroup::See, Need::Nothing, Effect::Reads)
        .everywhere()
        .everyday()
        .words(&["what"]);
    type Output = Listed;

    fn run(self, call: &Call) -> Result<Listed> {
        let hub = || call.require_need(Need::Read).and_then(|()| call.hub());
        // A hub's own templates and runners are wiki pages. Whoever may check in can pull those.
        let with_wiki = || call.require("ji", "read the wiki").and_then(|()| hub());
        let mut next = None;
        let items = match self.what {
            What::Tools => Items::Tools(views::tools_on(call)),
            What::Records => {
                let (shown, wanted) = (call.shown(None)?, (self.state, self.text.trim()));
                let matching = |most| hub()?.matching_records(&shown, wanted, most, self.offset);
                let records;
                (records, next) = views::paged(self.limit, self.offset, matching)?;
                Items::Records(records)
            }
            What::Templates => {
                let view = |it: &Template| TemplateView {
                    name: it.name.clone(),
                    about: it.about().into(),
                };
                Items::Templates(Template::all(with_wiki()?)?.iter().map(view).collect())
            }
            What::Runners => {
                let login = self.login.as_deref().unwrap_or(USUAL_LOGIN);
                Items::Runners(runner::survey(with_wiki()?, login)?)
            }
        };
        Ok(Listed { items, next })
    }

    fn show(listed: &Listed) -> Option<String> {
        let Items::Runners(runners) = &listed.items else { return None };
        Some(runners.iter().map(RunnerView::show).collect::<Vec<_>>().join("\n"))
    }
}
