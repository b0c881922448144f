//! The demo's variables, and the cache that defines them.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::cache::{
    CONFIGS, Compression, Definitions, GroupEntry, MASTER_INDEX, MasterIndex, ReferenceTable,
    TABLES, Varbit, container, group,
};

pub const QUEST_STAGE: Varbit = Varbit {
    id: 3550,
    varp: 29,
    lsb: 4,
    msb: 7,
};
pub const PATCH: Varbit = Varbit {
    id: 708,
    varp: 504,
    lsb: 0,
    msb: 7,
};
pub const MINUTE: Varbit = Varbit {
    id: 8354,
    varp: 1042,
    lsb: 0,
    msb: 5,
};
pub const WIND: Varbit = Varbit {
    id: 8355,
    varp: 1042,
    lsb: 6,
    msb: 8,
};
const MET_THE_COOK: Varbit = Varbit {
    id: 3549,
    varp: 29,
    lsb: 0,
    msb: 0,
};
const PATCH_TWO: Varbit = Varbit {
    id: 709,
    varp: 504,
    lsb: 8,
    msb: 15,
};
pub const CLOCK_VARP: u32 = 3079;
pub const QUEST_POINTS_VARP: u32 = 101;
pub const ENERGY_VARC: u32 = 10;

const VARBITS: [(Varbit, &str); 6] = [
    (PATCH, "potato_patch"),
    (PATCH_TWO, "onion_patch"),
    (MET_THE_COOK, "met_the_cook"),
    (QUEST_STAGE, "cook_quest_stage"),
    (MINUTE, "clock_minute"),
    (WIND, "wind_direction"),
];
const VARBIT_GROUP: u32 = 69;
const MODELS: u8 = 7;

/// What a user's `--names` file would give.
pub fn names() -> Definitions {
    let varps = [
        (29, "cook_quest"),
        (QUEST_POINTS_VARP, "quest_points"),
        (504, "allotments"),
        (1042, "weather"),
        (CLOCK_VARP, "server_tick"),
    ];
    Definitions {
        varbit_names: VARBITS
            .map(|(varbit, name)| (varbit.id, name.to_owned()))
            .into(),
        varp_names: varps.map(|(id, name)| (id, name.to_owned())).into(),
        varc_names: vec![(ENERGY_VARC, "run_energy".into())],
        ..Definitions::default()
    }
}

/// Each group's container, with the master index and the reference tables last.
pub fn cache() -> Result<BTreeMap<(u8, u32), Vec<u8>>> {
    let varbits = container::pack(
        &group::join(&VARBITS.map(|(varbit, _)| varbit.to_751_config())),
        Compression::Bzip2,
    );
    let mut entries = BTreeMap::from([(
        CONFIGS,
        vec![GroupEntry::new(
            VARBIT_GROUP,
            &varbits,
            VARBITS.map(|(varbit, _)| varbit.id),
        )],
    )]);
    let mut groups = BTreeMap::from([((CONFIGS, VARBIT_GROUP), varbits)]);
    for id in 0..6u32 {
        let filler: Vec<u8> = (0..400 << id)
            .map(|at: u32| (at.wrapping_mul(at + id) >> 5) as u8)
            .collect();
        let model = container::pack(
            &filler,
            if id % 2 == 0 {
                Compression::Gzip
            } else {
                Compression::None
            },
        );
        entries
            .entry(MODELS)
            .or_default()
            .push(GroupEntry::new(id, &model, [0]));
        groups.insert((MODELS, id), model);
    }
    let mut tables = vec![Vec::new(); usize::from(MODELS) + 1];
    for (archive, entries) in entries {
        let table = container::pack(
            &ReferenceTable {
                version: 1,
                groups: entries,
            }
            .to_bytes(),
            Compression::Gzip,
        );
        groups.insert((TABLES, archive.into()), table.clone());
        tables[usize::from(archive)] = table;
    }
    let master = MasterIndex::build(&tables, |digest| [&[10], &digest[..]].concat())?;
    groups.insert(
        (TABLES, MASTER_INDEX),
        container::pack(&master, Compression::None),
    );
    Ok(groups)
}
