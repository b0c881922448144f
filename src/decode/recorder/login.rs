//! Login records, and which player a connection belongs to.

use serde_json::json;

use super::liveness::PendingRequest;
use super::refusals::{CacheCrcs, OUT_OF_DATE, refusal};
use super::{Player, Recorder, Said};
use crate::crypto::Key;
use crate::decode::info;
use crate::decode::login_block::{OpenLogin, Unopened};
use crate::decode::split::LoginFrame;
use crate::privacy::PinScreen;
use crate::privacy::login::{
    Doubt, doubt_in_details, possible_passwords, rsa_fields, understood_of_response,
};
use crate::protocol::layout::int_of;
use crate::protocol::{Layout, LoginKind, LoginResponseDef, Privacy, Then};
use crate::record::{Body, Code, Finding, Hex, Login, LoginResponse, Opener, Severity};
use crate::vars::Variables;
use crate::wire::text;

impl Recorder<'_> {
    pub(super) fn login(&mut self, time_us: u64, frame: &LoginFrame) {
        self.use_protocol(time_us, frame.protocol);
        self.conn.revision = Some(frame.revision);
        self.conn.doubts_table = frame.revision != frame.protocol.revision;
        let request = frame.protocol.login.requests.get(&frame.opcode);
        self.conn.in_world = request.is_some_and(|request| request.kind == LoginKind::World);
        self.conn.pending_request = PendingRequest::new("the login", time_us);
        let login = match frame.opened {
            Ok(login) => login,
            Err(why) => {
                self.report(
                    time_us,
                    self.unopened(why, frame.wire.end - frame.wire.start),
                );
                return;
            }
        };
        if let Some(finding) = self.about_the_key(login, frame.opcode) {
            self.report(time_us, finding);
        }
        if !login.request.kind.is_game() {
            let message = format!(
                "the RSA block of this {} connection opened; what follows it is only relayed",
                login.request.kind.as_str()
            );
            return self.report(time_us, Finding::info(Code::NotAGameLogin, message));
        }
        let username = login.username().unwrap_or_default();
        let player = self.identify(&username, login.previous_seed(), login.seed);
        for password in possible_passwords(&login.rsa, &login.rsa_bytes)
            .chain([&*text::encode(login.password())])
        {
            self.player().passwords.add(password, &username);
        }
        let header = self
            .kept(
                &login.request.header,
                login.header_bytes,
                login.header_bytes.len(),
            )
            .fields;
        let rsa = rsa_fields(&login.rsa, &login.rsa_bytes);
        let doubt = doubt_in_details(&login.details, &login.details_bytes);
        let understood = doubt
            .as_ref()
            .map_or(login.details_bytes.len(), |doubt| doubt.from_byte);
        let details = self.kept(&login.request.details, &login.details_bytes, understood);
        let unparsed = login.details_bytes.len() - understood;
        if let Some(Doubt { reason, .. }) = &doubt {
            let name = &frame.protocol.name;
            let message = format!(
                "the login is not as {name} describes it, so its last {unparsed} bytes were not kept: {reason}"
            );
            let step = "Describe the client's own fields in a revision file: in the layout `login_extra` or `login_crcs`, \
                        or in the request's `details`.";
            self.report(
                time_us,
                Finding::info(Code::LoginExtraFields, message).next(step),
            );
        }
        let record = Login {
            revision: frame.revision,
            kind: login.request.kind,
            reconnect: login.is_reconnect(),
            seed: login.seed,
            username,
            player,
            protocol: frame.protocol.name.clone(),
            opcode: frame.opcode,
            opened_with: login.opener,
            xtea: login.xtea,
            fields: json!({ "header": header, "rsa": rsa, "details": details.fields }),
            payload: Hex(details.payload),
            unparsed,
        };
        self.push(time_us, Body::Login(Box::new(record)));
        let crcs = if doubt.is_none() {
            login.crcs()
        } else {
            Vec::new()
        };
        let download = self.download(frame.protocol);
        download.confirm(&crcs);
        self.conn.cache_crcs =
            CacheCrcs::compare(&crcs, &download.archive_crcs().unwrap_or_default());
        self.learn_from_download(time_us);
    }

    fn unopened(&self, why: Unopened, length: u64) -> Finding {
        let Unopened::WrongKey { block_bytes } = why else {
            let message = format!(
                "the login of {length} bytes was relayed but could not be read: it has no RSA block where its revision does"
            );
            return Finding::error(Code::LoginUnparsed, message)
                .next("Correct the request's `header` in a revision file.");
        };
        let keys = &self.shared.settings.keys;
        let mut finding = Finding::error(
            Code::WrongKey,
            "no key opens the login's RSA block, so it was relayed as it is and nothing after it is decoded",
        )
        .because(format!(
            "the block has {block_bytes} bytes, so the client holds a modulus of about {} bits",
            block_bytes / 2 * 16
        ));
        for (owner, key) in keys
            .proxy
            .iter()
            .map(|key| ("proxy", key))
            .chain(keys.server.iter().map(|key| ("server", key)))
        {
            let verdict = if key.is_private() {
                "the client does not hold it"
            } else {
                "it is public, so it cannot open a block"
            };
            finding = finding.because(format!(
                "the {owner}'s key is {}: {verdict}",
                described(key)
            ));
        }
        finding.next(match keys.server.first() {
            None => "Pass the server's private key with --server-key; the client then needs no change.",
            Some(key) if key.is_private() => {
                "Give the client the modulus of the server's key. If the login succeeds, --server-key is not the key that the server uses."
            }
            Some(_) => "Give the client the proxy's modulus with `runetap patch`, or pass the server's private key with --server-key.",
        })
    }

    fn about_the_key(&mut self, login: &OpenLogin, opcode: u8) -> Option<Finding> {
        let candidates = &self.shared.settings.keys.server;
        let used = match (login.opener, candidates.first()) {
            (Opener::ProxyKey, None) => {
                let message = "the client holds the proxy's key, but there is no server key to encrypt its login for, so it went on unchanged";
                return Some(
                    Finding::warning(Code::NoServerKey, message)
                        .next("Pass the server's public or private key with --server-key."),
                );
            }
            (Opener::ProxyKey, Some(key)) => match login.under_key(opcode, key) {
                Ok(_) => key,
                Err(error) => {
                    let finding = Finding::error(
                        Code::RsaBlockTooLarge,
                        format!("the login went on unchanged: {error}"),
                    );
                    return Some(finding.next(
                        "Use a shorter password or token, or give the server a larger key.",
                    ));
                }
            },
            (Opener::ServerKey, _) => login.key?,
            _ => return None,
        };
        let message = format!(
            "of the {} keys at hand, the login key is {}",
            candidates.len(),
            described(used)
        );
        (candidates.len() > 1 && self.shared.said.insert(Said::KeyChosen(message.clone())))
            .then(|| Finding::info(Code::KeyChosen, message))
    }

    /// Names are compared as the game does. A login with no name, as with a token, is someone new.
    pub(super) fn identify(
        &mut self,
        username: &str,
        previous_seed: Option<[i32; 4]>,
        seed: [i32; 4],
    ) -> u32 {
        let name = username.trim().to_lowercase().replace('_', " ");
        let players = &mut self.shared.players;
        let resumed = previous_seed
            .and_then(|previous| players.iter().rposition(|player| player.seed == previous));
        self.conn.player = resumed
            .or_else(|| self.shared.player_named.get(&name).copied())
            .unwrap_or_else(|| {
                if !name.is_empty() {
                    self.shared.player_named.insert(name, players.len());
                }
                players.push(Player::default());
                players.len() - 1
            });
        self.player().seed = seed;
        self.conn.player as u32
    }

    pub(super) fn response(
        &mut self,
        time_us: u64,
        code: u8,
        def: Option<(&LoginResponseDef, &Layout)>,
        body: &[u8],
    ) {
        let (def, layout) = def.unzip();
        let no_fields = Layout::default();
        let fields = layout.unwrap_or(&no_fields);
        let has_secrets = fields.privacy() == Some(Privacy::Secret);
        let understood = if has_secrets {
            understood_of_response(&fields.decode(body), body)
        } else {
            body.len()
        };
        let kept = self.kept(fields, body, understood);
        let then = def.map_or(Then::Close, |def| def.then);
        let text = def
            .map_or("a code that this revision has no name for", |def| &def.text)
            .to_owned();
        let refusal = (then == Then::Close)
            .then(|| refusal(code, &text, &self.conn.cache_crcs, self.conn.revision));
        let crcs = match then {
            Then::Game | Then::Resume => self.conn.cache_crcs.finding(Severity::Warning),
            _ => self
                .conn
                .cache_crcs
                .finding(Severity::Error)
                .filter(|_| code == OUT_OF_DATE),
        };
        self.conn.pending_request = None;
        let name = def.map(|def| def.name.clone());
        let resumed = then == Then::Resume;
        let response = LoginResponse {
            code,
            name,
            text,
            fresh: then == Then::Game,
            resumed: (resumed != (code == LoginResponse::USUAL_RECONNECT)).then_some(resumed),
            payload: Hex(kept.payload),
            fields: kept.fields,
        };
        self.admit(&response);
        self.push(time_us, Body::LoginResponse(response));
        crcs.into_iter()
            .chain(refusal)
            .for_each(|finding| self.report(time_us, finding));
        if let Some(layout) = layout {
            self.check_hosts(time_us, &layout.decode(body));
        }
    }

    /// What an accepted login does to its player.
    pub(super) fn admit(&mut self, response: &LoginResponse) {
        let protocol = self.conn.protocol.clone();
        let own_index = int_of(&response.fields["player_index"]).map(|index| index as u16);
        let new_info = || info::create(protocol.as_deref()?, own_index);
        let player = self.player();
        if response.fresh {
            player.info = new_info();
            player.variables = Variables::default();
            player.pin_screen = PinScreen::Closed;
        } else if response.is_reconnect() {
            player.info = player.info.take().or_else(new_info);
            player
                .info
                .iter_mut()
                .for_each(|info| info.reconnect(&response.payload));
        }
    }
}

fn described(key: &Key) -> String {
    let label = if key.label().is_empty() {
        String::new()
    } else {
        format!(", {}", key.label())
    };
    format!("{} ({} bits{label})", key.fingerprint(), key.bits())
}
