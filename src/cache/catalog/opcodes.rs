//! What follows each opcode of a config. Only names and variables are read, so the rest needs just its width.
//!
//! The facts are from zwyz/osrs-cache and zwyz/rs3-cache, and the revision 1 and 727 clients.

use Part::*;

use super::Config;

#[derive(Clone, Copy)]
pub enum Part {
    Bytes(usize),
    Smart,
    BigSmart,
    Text,
    /// A one-byte count, then that many of these.
    List(&'static [Part]),
    /// A one-byte mask, then these for each set bit.
    Masked(&'static [Part]),
    /// Numbered texts, ended by number 0.
    Submenu,
    /// A key, then a value whose type came before it.
    Param,
    Name,
    /// The item of which this one may be the note, loan or placeholder.
    Original,
    /// A varbit, a varp, perhaps a default, then the ids to pick from. `wide` ids are big smarts.
    Multi {
        default: bool,
        wide: bool,
    },
}

pub type Layout = fn(opcode: u8) -> Option<&'static [Part]>;

/// The layouts that a kind has had, the newest first.
pub fn layouts(kind: Config, old_school: bool) -> &'static [Layout] {
    match (kind, old_school) {
        (Config::Loc, true) => &[old_school_loc, old_school_loc_before_220],
        (Config::Npc, true) => &[old_school_npc, old_school_npc_before_210],
        (Config::Item, true) => &[old_school_item],
        (Config::Loc, false) => &[rs2_loc],
        (Config::Npc, false) => &[rs2_npc],
        (Config::Item, false) => &[rs2_item],
        (Config::Hitmark, _) => &[hitmark],
        (Config::Animation | Config::SpotAnimation | Config::Inventory, _) => &[],
    }
}

fn old_school_loc(opcode: u8) -> Option<&'static [Part]> {
    Some(match opcode {
        2 => &[Name],
        77 => &[Multi {
            default: false,
            wide: false,
        }],
        92 => &[Multi {
            default: true,
            wide: false,
        }],
        17 | 18 | 21..=23 | 27 | 62 | 64 | 73 | 74 | 89 | 90 | 94 => &[],
        14 | 15 | 19 | 28 | 29 | 39 | 69 | 75 | 81 | 91 | 95 | 96 => &[Bytes(1)],
        24 | 60 | 61 | 65..=68 | 70..=72 | 82 => &[Bytes(2)],
        78 => &[Bytes(4)],
        93 => &[Bytes(6)],
        30..=34 => &[Text],
        5 => &[List(&[Bytes(2)])],
        1 => &[List(&[Bytes(3)])],
        7 | 40 | 41 => &[List(&[Bytes(4)])],
        6 => &[List(&[Bytes(5)])],
        79 => &[Bytes(6), List(&[Bytes(2)])],
        100 => &[Bytes(2), Text],
        101 => &[Bytes(13), Text],
        102 => &[Bytes(15), Text],
        249 => &[List(&[Param])],
        _ => return None,
    })
}

fn old_school_loc_before_220(opcode: u8) -> Option<&'static [Part]> {
    match opcode {
        78 => Some(&[Bytes(3)]),
        79 => Some(&[Bytes(5), List(&[Bytes(2)])]),
        _ => old_school_loc(opcode),
    }
}

fn old_school_npc(opcode: u8) -> Option<&'static [Part]> {
    Some(match opcode {
        2 => &[Name],
        106 => &[Multi {
            default: false,
            wide: false,
        }],
        118 => &[Multi {
            default: true,
            wide: false,
        }],
        93 | 99 | 107 | 109 | 111 | 122 | 123 | 129 | 130 | 145 | 147 => &[],
        12 | 100 | 101 | 112 | 149 | 151 => &[Bytes(1)],
        13..=16 | 18 | 74..=79 | 95 | 97 | 98 | 103 | 114 | 116 | 124 | 126 | 146 => &[Bytes(2)],
        148 => &[Bytes(4)],
        150 => &[Bytes(6)],
        17 | 115 | 117 => &[Bytes(8)],
        30..=34 => &[Text],
        1 | 60 => &[List(&[Bytes(2)])],
        40 | 41 | 61 | 62 => &[List(&[Bytes(4)])],
        102 => &[Masked(&[BigSmart, Smart])],
        152 => &[Bytes(6), List(&[Bytes(2)])],
        249 => &[List(&[Param])],
        251 => &[Bytes(2), Text],
        252 => &[Bytes(13), Text],
        253 => &[Bytes(15), Text],
        _ => return None,
    })
}

fn old_school_npc_before_210(opcode: u8) -> Option<&'static [Part]> {
    if opcode == 102 {
        Some(&[Bytes(2)])
    } else {
        old_school_npc(opcode)
    }
}

fn old_school_item(opcode: u8) -> Option<&'static [Part]> {
    Some(match opcode {
        2 => &[Name],
        97 | 139 | 148 => &[Original],
        11 | 15 | 16 | 65 | 160 => &[],
        13 | 14 | 27 | 42 | 113..=115 => &[Bytes(1)],
        1 | 4..=8 | 24 | 26 | 75 | 78 | 79 | 90..=95 | 98 | 110..=112 | 140 | 149 => &[Bytes(2)],
        23 | 25 => &[Bytes(3)],
        12 | 44 | 46 | 47 | 49..=54 | 100..=109 => &[Bytes(4)],
        45 | 48 => &[Bytes(5)],
        3 | 9 | 30..=39 => &[Text],
        40 | 41 => &[List(&[Bytes(4)])],
        43 => &[Bytes(1), Submenu],
        200 => &[Bytes(2), Text],
        201 => &[Bytes(13), Text],
        202 => &[Bytes(15), Text],
        249 => &[List(&[Param])],
        _ => return None,
    })
}

/// The RS2 layouts hold from revision 681 to 808.
fn rs2_loc(opcode: u8) -> Option<&'static [Part]> {
    const MODELS: Part = List(&[Bytes(1), List(&[BigSmart])]);
    Some(match opcode {
        2 => &[Name],
        77 => &[Multi {
            default: false,
            wide: true,
        }],
        92 => &[Multi {
            default: true,
            wide: true,
        }],
        17
        | 18
        | 21..=23
        | 25
        | 27
        | 62
        | 64
        | 73
        | 74
        | 82
        | 88..=91
        | 94
        | 96..=98
        | 103
        | 105 => &[],
        108..=110 | 168 | 169 | 177 | 179 | 188 | 189 | 198..=200 => &[],
        14 | 15 | 19 | 28 | 29 | 39 | 69 | 75 | 81 | 101 | 104 | 178 | 186 | 196 | 197 => {
            &[Bytes(1)]
        }
        44 | 45 | 60 | 61 | 65..=68 | 70..=72 | 93 | 95 | 102 | 107 | 164..=167 | 190..=195 => {
            &[Bytes(2)]
        }
        78 | 99 | 100 => &[Bytes(3)],
        162 | 163 | 173 => &[Bytes(4)],
        170 | 171 => &[Smart],
        24 => &[BigSmart],
        3 | 30..=34 | 150..=154 => &[Text],
        1 => &[MODELS],
        5 => &[MODELS, MODELS],
        42 => &[List(&[Bytes(1)])],
        160 => &[List(&[Bytes(2)])],
        40 | 41 => &[List(&[Bytes(4)])],
        79 => &[Bytes(5), List(&[Bytes(2)])],
        106 => &[List(&[BigSmart, Bytes(1)])],
        249 => &[List(&[Param])],
        _ => return None,
    })
}

fn rs2_npc(opcode: u8) -> Option<&'static [Part]> {
    Some(match opcode {
        2 => &[Name],
        106 => &[Multi {
            default: false,
            wide: false,
        }],
        118 => &[Multi {
            default: true,
            wide: false,
        }],
        93 | 99 | 107 | 109 | 111 | 141 | 143 | 158 | 159 | 162 | 169 | 178 | 182 => &[],
        12 | 39 | 100 | 101 | 119 | 125 | 128 | 140 | 163 | 165 | 168 | 180 => &[Bytes(1)],
        13..=16
        | 18
        | 26
        | 27
        | 44
        | 45
        | 95
        | 97
        | 98
        | 102
        | 103
        | 114
        | 115
        | 122
        | 123
        | 127 => &[Bytes(2)],
        137 | 142 | 170..=175 => &[Bytes(2)],
        135 | 136 | 181 => &[Bytes(3)],
        113 | 155 | 164 => &[Bytes(4)],
        120 => &[Bytes(7)],
        17 => &[Bytes(8)],
        134 => &[Bytes(9)],
        179 => &[Smart; 6],
        138 | 139 => &[BigSmart],
        3 | 30..=34 | 150..=154 => &[Text],
        1 | 60 => &[List(&[BigSmart])],
        42 => &[List(&[Bytes(1)])],
        160 => &[List(&[Bytes(2)])],
        40 | 41 | 121 => &[List(&[Bytes(4)])],
        249 => &[List(&[Param])],
        _ => return None,
    })
}

fn rs2_item(opcode: u8) -> Option<&'static [Part]> {
    Some(match opcode {
        2 => &[Name],
        97 | 121 | 139 => &[Original],
        11 | 15 | 16 | 65 | 156 | 157 | 165 => &[],
        13 | 14 | 27 | 96 | 113..=115 | 134 => &[Bytes(1)],
        4..=8 | 10 | 18 | 44 | 45 | 94 | 95 | 98 | 110..=112 | 122 | 140 | 142..=146 => &[Bytes(2)],
        150..=154 | 161..=163 => &[Bytes(2)],
        125..=130 => &[Bytes(3)],
        12 | 43 | 69 | 100..=109 => &[Bytes(4)],
        1 | 23..=26 | 78 | 79 | 90..=93 => &[BigSmart],
        3 | 9 | 30..=39 | 131 | 164 => &[Text],
        42 => &[List(&[Bytes(1)])],
        132 => &[List(&[Bytes(2)])],
        40 | 41 => &[List(&[Bytes(4)])],
        249 => &[List(&[Param])],
        _ => return None,
    })
}

fn hitmark(opcode: u8) -> Option<&'static [Part]> {
    Some(match opcode {
        17 => &[Multi {
            default: false,
            wide: false,
        }],
        18 => &[Multi {
            default: true,
            wide: false,
        }],
        11 => &[],
        12 => &[Bytes(1)],
        7 | 9 | 10 | 13 | 14 | 19 | 20 => &[Bytes(2)],
        2 => &[Bytes(3)],
        16 => &[Bytes(4)],
        1 | 3..=6 => &[BigSmart],
        8 => &[Bytes(1), Text],
        _ => return None,
    })
}
