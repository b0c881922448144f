//! Why a server turned a login down, and whether the client's cache is the server's.

use crate::record::{Code, Finding, Severity};

const MAX_ARCHIVES_SHOWN: usize = 8;
pub const OUT_OF_DATE: u8 = 6;

/// The login's cache CRCs beside those of the server's master index.
#[derive(Default)]
pub struct CacheCrcs {
    compared: usize,
    /// The archive, the client's CRC and the server's.
    differing: Vec<(u8, u32, u32)>,
}

impl CacheCrcs {
    /// A CRC of 0 stands for an archive that one end does not have or has not loaded.
    pub fn compare(client: &[(u8, u32)], server: &[u32]) -> Self {
        let pairs = client
            .iter()
            .filter_map(|&(archive, crc)| Some((archive, crc, *server.get(usize::from(archive))?)));
        let pairs: Vec<_> = pairs
            .filter(|&(_, client, server)| client != 0 && server != 0)
            .collect();
        Self {
            compared: pairs.len(),
            differing: pairs
                .into_iter()
                .filter(|(_, client, server)| client != server)
                .collect(),
        }
    }

    pub fn finding(&self, severity: Severity) -> Option<Finding> {
        let compared = self.compared;
        let rebuild = "Rebuild the master index after changing the cache, and restart both ends.";
        let (message, step) = match self.differing[..] {
            [] => return None,
            _ if self.differing.len() == compared && compared > 1 => (
                format!("all {compared} cache CRCs in the login differ from the server's"),
                "The two have different caches or revisions, or the CRCs are read in another order. Serve the cache of the \
                 client's revision.",
            ),
            [(archive, ..)] => (
                format!(
                    "one cache CRC of {compared} in the login differs from the server's: archive {archive}"
                ),
                rebuild,
            ),
            _ => (
                format!(
                    "{} cache CRCs of {compared} in the login differ from the server's",
                    self.differing.len()
                ),
                rebuild,
            ),
        };
        let line = |(archive, client, server): &(u8, u32, u32)| {
            format!("archive {archive}: the client has {client}, the master index lists {server}")
        };
        let evidence = self
            .differing
            .iter()
            .take(MAX_ARCHIVES_SHOWN)
            .map(line)
            .collect();
        Some(Finding {
            evidence,
            ..Finding::new(severity, Code::CacheCrcs, message).next(step)
        })
    }
}

pub fn refusal(code: u8, text: &str, crcs: &CacheCrcs, revision: Option<u32>) -> Finding {
    let mut finding = Finding::error(
        Code::LoginRefused,
        format!("the server refused the login with code {code}: {text}"),
    );
    if code == OUT_OF_DATE {
        finding
            .evidence
            .extend(revision.map(|revision| format!("the client says revision {revision}")));
        finding
            .evidence
            .push(match (crcs.compared, crcs.differing.len()) {
                (0, _) => "the cache CRCs could not be compared with a master index".into(),
                (all, 0) => format!(
                    "all {all} cache CRCs match the master index, which points to the revision"
                ),
                (all, some) => format!("{some} of {all} cache CRCs differ from the master index"),
            });
    }
    finding.next(match code {
        3 => "If the password is right, check that the server reads the RSA block's fields in the client's order.",
        4 | 11 | 12 | 17..=19 | 26 => "Change the account or its rights on the server, or use another.",
        5 | 21 => "Wait for the old session to end, and check that the server removes a player whose socket closes.",
        OUT_OF_DATE => "Give the client and the server the same revision, sub-revision and cache.",
        7 => "Raise the server's player limit, or look for players that it never removes.",
        8 | 14 | 20 | 23 | 25 | 27 => {
            "Check that the server has finished starting, and that it can reach its login service."
        }
        9 | 16 => "Raise the server's limit for one address. Behind the proxy, all clients share one.",
        10 => "Check that the modulus which the login is encrypted for is that of the server's private key.",
        13 | 24 => "Read the server's log for the error in loading the player's save.",
        22 => "Compare what the server's login decoder reads with the fields of the login record.",
        _ => "Search the server's source for where it sends this code.",
    })
}
