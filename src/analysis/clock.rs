//! Tells a variable that ticks by time from one that follows what the player does. The hunt and `diff` both ask here.

use rustc_hash::FxHashMap;

/// Quicker changes are one burst, and not a beat.
const MIN_BEAT_US: u64 = 5_000;
/// The gaps between changes that make a beat. Equal steps in value are evidence too, so a counter needs fewer.
const GAPS_OF_COUNTER: usize = 3;
const GAPS_OF_OTHERS: usize = 6;
/// A server answers an action within two ticks, and the start of its next tick is up to one tick away.
const ANSWER_US: u64 = 1_300_000;
const TICK_US: u64 = 650_000;
/// Walking to a thing and using it can take a while. A change that comes later still is no answer.
const SLOWEST_ANSWER_US: u64 = 15_000_000;

/// A packet that the client sent because the player did something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    pub time_us: u64,
    pub opcode: u16,
}

/// Whether most steps between these values are the same. A counter may wrap around or catch up now and then.
pub fn is_counter(values: &[i64]) -> bool {
    let mut steps: Vec<_> = values
        .windows(2)
        .map(|pair| pair[1].wrapping_sub(pair[0]))
        .collect();
    steps.sort_unstable();
    steps
        .chunk_by(|a, b| a == b)
        .any(|same| same.len() * 4 >= steps.len() * 3)
}

/// The time between changes, if they keep to a beat that is not the player's. Both lists are by rising time.
pub fn beat(
    changes_us: &[u64],
    actions: &[Action],
    is_counter: impl FnOnce() -> bool,
) -> Option<u64> {
    let mut gaps: Vec<_> = changes_us
        .windows(2)
        .map(|pair| pair[1].saturating_sub(pair[0]))
        .collect();
    gaps.sort_unstable();
    let beat = *gaps
        .get(gaps.len() / 2)
        .filter(|&&beat| beat >= MIN_BEAT_US && gaps.len() >= GAPS_OF_COUNTER)?;
    let share_within = |slack: u64| {
        gaps.iter()
            .filter(|gap| gap.abs_diff(beat) <= slack)
            .count() as f64
            / gaps.len() as f64
    };
    if share_within(beat / 2) < 0.66 {
        return None;
    }
    let is_counter = is_counter();
    if !is_counter && gaps.len() < GAPS_OF_OTHERS {
        return None;
    }

    let idle_gaps = changes_us
        .windows(2)
        .filter(|pair| between(actions, pair[0], pair[1]).is_empty())
        .count();
    let ticks = if idle_gaps * 3 >= gaps.len() {
        // It changes unasked, so a beat that a busy machine has made uneven will do.
        is_counter || share_within(beat / 4) >= 0.66
    } else {
        share_within(beat / 10) >= 0.75 && !answers_actions(changes_us, actions)
    };
    ticks.then_some(beat)
}

/// Whether the changes are the answers to what the player did. Repeating an action makes no clock.
pub fn answers_actions(changes_us: &[u64], actions: &[Action]) -> bool {
    answers_one_kind(changes_us, actions) || is_prompt_beyond_chance(changes_us, actions)
}

fn between(actions: &[Action], after_us: u64, until_us: u64) -> &[Action] {
    let later = &actions[actions.partition_point(|action| action.time_us <= after_us)..];
    &later[..later.partition_point(|action| action.time_us <= until_us)]
}

/// Whether one kind of action comes once before nearly each change, and always about as long before it.
fn answers_one_kind(changes_us: &[u64], actions: &[Action]) -> bool {
    let mut delays_by_opcode = FxHashMap::<u16, Vec<u64>>::default();
    for pair in changes_us.windows(2) {
        let mut in_gap = between(actions, pair[0], pair[1]).to_vec();
        in_gap.sort_by_key(|action| action.opcode);
        for of_opcode in in_gap.chunk_by(|a, b| a.opcode == b.opcode) {
            if let [only] = of_opcode {
                delays_by_opcode
                    .entry(only.opcode)
                    .or_default()
                    .push(pair[1] - only.time_us);
            }
        }
    }
    delays_by_opcode.into_values().any(|mut delays| {
        delays.sort_unstable();
        let usual = delays[delays.len() / 2];
        let alike = delays
            .iter()
            .filter(|delay| delay.abs_diff(usual) <= TICK_US)
            .count();
        usual <= SLOWEST_ANSWER_US && alike * 10 >= (changes_us.len() - 1) * 9
    })
}

/// Whether nearly each change comes right after some action, although the player is mostly idle.
fn is_prompt_beyond_chance(changes_us: &[u64], actions: &[Action]) -> bool {
    let (Some(&first), Some(&last)) = (changes_us.first(), changes_us.last()) else {
        return false;
    };
    let is_prompt = |pair: &&[u64]| {
        between(actions, pair[0], pair[1])
            .last()
            .is_some_and(|it| pair[1] - it.time_us <= ANSWER_US)
    };
    let prompt = changes_us.windows(2).filter(is_prompt).count();

    let during = between(actions, first, last);
    let next_times = during
        .iter()
        .skip(1)
        .map(|action| action.time_us)
        .chain([last]);
    let busy_us: u64 = during
        .iter()
        .zip(next_times)
        .map(|(action, next)| next.saturating_sub(action.time_us).min(ANSWER_US))
        .sum();
    let by_chance = (busy_us as f64 / last.saturating_sub(first).max(1) as f64).powi(prompt as i32);
    prompt * 10 >= (changes_us.len() - 1) * 9 && by_chance < 0.01
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every(step_ms: u64, from_ms: u64, count: u64) -> impl Iterator<Item = u64> {
        (0..count).map(move |nth| (from_ms + nth * step_ms) * 1000)
    }

    fn beat_beside(actions: impl Iterator<Item = u64>) -> Option<u64> {
        let actions: Vec<_> = actions
            .map(|time_us| Action { time_us, opcode: 1 })
            .collect();
        beat(&Vec::from_iter(every(3000, 3000, 6)), &actions, || true)
    }

    #[test]
    fn a_steady_beat_is_a_clock_however_busy_the_player_is() {
        for step_ms in [250, 600, 1000, 1700, 2300, 7000, 60_000] {
            assert_eq!(
                beat_beside(every(step_ms, 100, 20_000 / step_ms)),
                Some(3_000_000),
                "{step_ms}"
            );
        }
    }

    #[test]
    fn the_answers_to_an_action_that_is_repeated_steadily_are_not() {
        assert_eq!(beat_beside(every(3000, 2600, 6)), None);
        assert_eq!(beat_beside(every(3000, 500, 6)), None);
    }
}
