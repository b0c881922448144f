//! The words by which files say what their names are for.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Varbit,
    Varp,
    Varc,
    Obj,
    Npc,
    Loc,
    Interface,
    /// The file's own word for something that runetap does not name.
    Other(String),
}

/// The other symbol files of RuneScript compilers, rsmod and Lost City, and the other definition files of Void.
const OTHER_KINDS: &str = "anim animation area bas base category clientscript command component constant content \
    controller cursor currency dbcol dbcolumn dbrow dbtable droptrigger enum flo floor flu font fontmetrics gfx graphic \
    headbar hitmark hitsplat hunt idk inv inventory jingle map mapelement mel mesanim midi mod modgroup model modlevel \
    music overlay param proc projanim queue script seq sequence skill song sound spotanim sprite stat string struct synth \
    texture timer underlay varclan varclansetting varclientstr varcon varconbit varcstr varcstring varn varnbit varobj \
    varobjbit vars walktrigger wma worldmap";

impl Kind {
    /// The kind that this word alone stands for, in any case, and in the plural too.
    pub fn named(word: &str) -> Option<Self> {
        let word = letters(word);
        let singular = word.strip_suffix('s').unwrap_or(&word);
        Some(match singular {
            "varbit" | "varplayerbit" | "varpbit" => Self::Varbit,
            "varp" | "varplayer" => Self::Varp,
            "varc" | "varclient" | "varcint" | "varclientint" => Self::Varc,
            "obj" | "item" => Self::Obj,
            "npc" => Self::Npc,
            "loc" | "object" => Self::Loc,
            "interface" | "iface" | "widget" => Self::Interface,
            _ if OTHER_KINDS
                .split(' ')
                .any(|other| other == word || other == singular) =>
            {
                Self::Other(word)
            }
            _ => return None,
        })
    }

    /// The kind in a title, such as `my-varps`, `VarbitID`, `item_names` or `quest.npcs`.
    pub fn mentioned(title: &str) -> Option<Self> {
        let without_suffix = |word: &str| {
            let word = letters(word.trim_end_matches(|c: char| c.is_ascii_digit()));
            let stem = ["ids", "id", "names", "name", "types", "list", "defs"]
                .iter()
                .find_map(|suffix| word.strip_suffix(suffix));
            Self::named(&word).or_else(|| Self::named(stem?))
        };
        // `vars` is a kind only as a file's whole name: `my_vars` are a user's variables.
        let words = title
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.eq_ignore_ascii_case("vars"));
        let kinds = words.filter_map(without_suffix).chain(Self::named(title));
        kinds.min().or_else(|| {
            let title = letters(title);
            let variables = [
                ("varbit", Self::Varbit),
                ("varp", Self::Varp),
                ("varc", Self::Varc),
            ];
            variables
                .into_iter()
                .find_map(|(word, kind)| title.contains(word).then_some(kind))
        })
    }

    pub fn is_variable(&self) -> bool {
        matches!(self, Self::Varbit | Self::Varp | Self::Varc)
    }
}

pub fn letters(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
