use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use num_bigint::BigUint;

use super::{Config, Outcome, note, stdout};
use crate::crypto::{Key, KeyFile, PROXY_KEY_FILE, USUAL_BITS, USUAL_EXPONENT};

/// Make the proxy's key pair, and print the public half as clients hold it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  runetap keygen\n  runetap keygen --bits 1008 --force")]
pub struct Args {
    /// The size of the modulus; clients with a 128-byte RSA buffer take 1008 at most
    #[arg(long, default_value_t = USUAL_BITS)]
    bits: usize,
    /// The public exponent, in decimal
    #[arg(long, value_name = "NUMBER", default_value_t = USUAL_EXPONENT.into())]
    exponent: BigUint,
    /// Where to write the pair [default: keys]
    #[arg(long, short, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Replace the key that is there; clients that hold it must be patched again
    #[arg(long, conflicts_with = "show")]
    force: bool,
    /// Print the key that is there, and make none
    #[arg(long)]
    show: bool,
}

pub fn run(args: Args, config: &Config) -> Result<Outcome> {
    let folder = args.output.unwrap_or_else(|| config.keys_folder());
    let path = folder.join(PROXY_KEY_FILE);
    let key = if args.show {
        KeyFile::load(&path)?.private_key()?.public()
    } else {
        let choices = "pass --show to print its public half, or --force to replace it";
        ensure!(
            args.force || !path.exists(),
            "{} exists already; {choices}",
            path.display()
        );
        let key = Key::generate_with_exponent(args.bits, args.exponent.clone())?;
        key.save_pair(&folder, args.force)?;
        key
    };

    let path = path.display();
    let modulus = key.modulus();
    let exponent = key.public_exponent().unwrap_or(&args.exponent);
    let mut out = stdout();
    writeln!(
        out,
        "The proxy's key is in {path}: {} bits, fingerprint {}.

Modulus (decimal):  {modulus}
Exponent (decimal): {exponent}

Modulus (hex):      {modulus:x}
Exponent (hex):     {exponent:x}

Put these in your client's source in place of its login key, or let runetap do that in a jar:
  runetap patch client.jar --output patched.jar --server-key SERVER_KEY
If you have the server's private key, pass that to `runetap proxy --server-key`, and the client needs no new modulus.",
        key.bits(),
        key.fingerprint()
    )?;
    out.flush()?;
    Ok(Outcome::Success)
}

/// The key in the file that was named, or else the default one, which is made with `bits` bits if there is none.
pub fn proxy_key(named: Option<&Path>, config: &Config, bits: usize) -> Result<Key> {
    let default = config.keys_folder().join(PROXY_KEY_FILE);
    if named.is_some() || default.exists() {
        return KeyFile::load(named.unwrap_or(&default))?
            .private_key()
            .cloned();
    }
    let key = Key::generate(bits)?;
    let path = key.save_pair(&config.keys_folder(), false)?;
    note(format_args!(
        "Made the proxy's key, of {bits} bits, in {}.",
        path.display()
    ));
    Ok(key)
}

/// The named key, or the default one if it has been made.
pub fn existing_proxy_key(named: Option<&Path>, config: &Config) -> Result<Option<Key>> {
    let exists = named.is_some() || config.keys_folder().join(PROXY_KEY_FILE).exists();
    exists
        .then(|| proxy_key(named, config, USUAL_BITS))
        .transpose()
}
