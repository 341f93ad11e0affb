//! What a tool is: a type whose fields are its arguments and whose doc comment is its help.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::arguments::{self, PROSE_MARK};
use super::call::Call;
use crate::base::error::{Error, Kind, Result};
use crate::turn::gate_socket::Answer;

pub trait Tool: DeserializeOwned + JsonSchema {
    const SPEC: Spec;
    /// Always a JSON object.
    type Output: Serialize + JsonSchema;

    fn run(self, call: &Call) -> Result<Self::Output>;

    /// The answer for a person. Without one, the JSON is laid out as lines and tables.
    fn show(_output: &Self::Output) -> Option<String> {
        None
    }

    /// Whether the answer says that the work itself failed, and how.
    fn failure(_output: &Self::Output) -> Option<Kind> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Surface {
    /// The command line, outside any sandbox.
    Terminal,
    Web,
    /// MCP, outside any sandbox.
    Mcp,
    /// Called inside a sandbox, and run at its gate as that unit.
    Gate,
    /// Called and run inside a sandbox.
    Inside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HelpGroup {
    SetUp,
    Ask,
    Work,
    See,
    Judge,
    End,
    Move,
    Inside,
    /// Started by ocx2 or Fossil, and listed nowhere.
    Plumbing,
}

/// What the caller's Fossil capabilities must include.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// No hub, or the tool checks for itself.
    Nothing,
    /// Reading tickets or the forum; each record is checked by its own kind as well.
    Read,
    /// Reading check-ins.
    Source,
    CheckIn,
    /// A login that the node works for.
    Trusted,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Reads,
    Writes,
    Destroys,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub group: HelpGroup,
    pub(crate) need: Need,
    pub effect: Effect,
    pub surfaces: &'static [Surface],
    /// The arguments that the command line takes by position. A list named `command` follows `--`.
    pub words: &'static [&'static str],
    /// The arguments that only the command line takes: host paths, terminals, and long waits.
    pub(crate) terminal_only: &'static [&'static str],
    /// MCP lists the tool by default.
    pub(crate) is_everyday: bool,
    /// `ocx2 help` lists it without `--all`.
    pub(crate) is_on_first_page: bool,
    /// The tool may take long and prints nothing meanwhile, so the command line shows progress.
    pub(crate) is_slow: bool,
    /// ocx2's own agent offers it. Every tool on offer costs a small model context and accuracy.
    pub(crate) is_for_small_models: bool,
    /// A helper may call it when its `process.tools` names nothing.
    pub(crate) is_for_helpers: bool,
}

impl Spec {
    /// A tool that only the command line offers.
    pub const fn new(name: &'static str, group: HelpGroup, need: Need, effect: Effect) -> Self {
        let surfaces = &[Surface::Terminal];
        Self {
            name,
            group,
            need,
            effect,
            surfaces,
            words: &[],
            terminal_only: &[],
            is_everyday: false,
            is_on_first_page: false,
            is_slow: false,
            is_for_small_models: false,
            is_for_helpers: false,
        }
    }

    pub(crate) const fn on(self, surfaces: &'static [Surface]) -> Self {
        Self { surfaces, ..self }
    }

    /// Offers the tool on the command line, the web and MCP.
    pub(crate) const fn everywhere(self) -> Self {
        self.on(&[Surface::Terminal, Surface::Web, Surface::Mcp])
    }

    pub const fn words(self, words: &'static [&'static str]) -> Self {
        Self { words, ..self }
    }

    pub(crate) const fn terminal_only(self, terminal_only: &'static [&'static str]) -> Self {
        Self { terminal_only, ..self }
    }

    pub(crate) const fn everyday(self) -> Self {
        Self { is_everyday: true, ..self }
    }

    pub(crate) const fn on_first_page(self) -> Self {
        Self { is_on_first_page: true, ..self }
    }

    pub(crate) const fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    pub(crate) const fn for_small_models(self) -> Self {
        Self { is_for_small_models: true, ..self }
    }

    pub(crate) const fn for_helpers(self) -> Self {
        Self { is_for_helpers: true, ..self }
    }

    /// The error for arguments that the tool cannot take. It points to the tool's help.
    pub(crate) fn misused(&self, message: impl std::fmt::Display) -> Error {
        Error::bad_input(message, format!("see `ocx2 help {}`", self.name))
    }

    pub fn is_on(&self, surface: Surface) -> bool {
        self.surfaces.contains(&surface)
            || (surface == Surface::Inside && self.surfaces.contains(&Surface::Gate))
    }

    pub(crate) fn require_on(&self, surface: Surface) -> Result<()> {
        if self.is_on(surface) {
            return Ok(());
        }
        let (place, hint) = match surface {
            Surface::Gate | Surface::Inside => {
                ("inside a sandbox", "`ocx2 help` lists the tools that are offered here")
            }
            _ if !self.is_on(Surface::Terminal) => {
                ("outside a sandbox", "an agent calls it during its turn")
            }
            _ => ("here", "use the command line"),
        };
        Err(Error::refused(format!("`{}` is not offered {place}", self.name), hint))
    }
}

/// A tool with its types erased.
pub struct Row {
    pub spec: Spec,
    /// The JSON Schema of its arguments; `description` is its help.
    pub input: fn() -> Value,
    pub output: fn() -> Value,
    pub run: fn(&Call, Value) -> Result<Answer>,
}

impl Row {
    pub const fn of<T: Tool>() -> Self {
        let input = || schema::<T>(SchemaSettings::default().for_deserialize());
        let output = || schema::<T::Output>(SchemaSettings::default().for_serialize());
        Self { spec: T::SPEC, input, output, run: run::<T> }
    }

    /// The first paragraph of its help, on one line.
    pub fn about(&self) -> String {
        let schema = (self.input)();
        let help = schema["description"].as_str().unwrap_or_default();
        help.split("\n\n").next().unwrap_or_default().replace('\n', " ")
    }

    /// Its arguments as a surface takes them.
    pub fn input_on(&self, surface: Surface) -> Value {
        let mut schema = (self.input)();
        let Some(fields) = schema["properties"].as_object_mut() else { return schema };
        if surface != Surface::Terminal {
            fields.retain(|name, _| !self.spec.terminal_only.contains(&name.as_str()));
        }
        // Only a web form needs this keyword, and some MCP clients refuse keywords that they do not
        // know.
        if surface != Surface::Web {
            for field in fields.values_mut().filter_map(Value::as_object_mut) {
                field.shift_remove(PROSE_MARK);
            }
        }
        schema
    }
}

fn schema<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("title");
        fields.entry("properties").or_insert(Value::Object(Default::default()));
    }
    schema
}

fn run<T: Tool>(call: &Call, arguments: Value) -> Result<Answer> {
    let arguments = arguments::checked(&Row::of::<T>(), call.surface, arguments)?;
    let tool: T = serde_path_to_error::deserialize(arguments).map_err(|error| {
        match error.path().to_string().as_str() {
            "." => T::SPEC.misused(error.inner()),
            field => T::SPEC.misused(format!("`{field}`: {}", error.inner())),
        }
    })?;
    let output = tool.run(call)?;
    Ok(Answer {
        json: serde_json::to_value(&output)?,
        text: T::show(&output),
        failure: T::failure(&output),
    })
}
