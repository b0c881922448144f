//! Finds the IP packet in a frame. The numbers are those of tcpdump.org's list of link types.

use etherparse::EtherType;

const PPPOE_SESSION: EtherType = EtherType(0x8864);
const PPPOE_HEADER: usize = 6;
const PPP_IPV4: u8 = 0x21;
const PPP_IPV6: u8 = 0x57;

pub enum Payload<'a> {
    Ip(&'a [u8]),
    /// Another protocol, or a frame that is cut short.
    Other,
    UnknownLinkType,
}

pub fn payload(link_type: u32, frame: &[u8]) -> Payload<'_> {
    let packet = match link_type {
        // Ethernet
        1 => after_ether_type(frame, 12, 14),
        // BSD and Npcap loopback
        0 | 108 => frame.get(4..),
        // Raw IP
        12 | 14 | 101 | 228 | 229 => Some(frame),
        // Linux cooked, in its two versions
        113 => after_ether_type(frame, 14, 16),
        276 => after_ether_type(frame, 0, 20),
        // PPP, with or without its address and control bytes
        9 | 50 => in_ppp(frame.strip_prefix(&[0xff, 3]).unwrap_or(frame)),
        // PPPoE with no Ethernet around it
        51 => frame.get(PPPOE_HEADER..).and_then(in_ppp),
        // macOS's PKTAP, which it writes under the first of these numbers
        149 | 258 => return in_pktap(frame).unwrap_or(Payload::Other),
        _ => return Payload::UnknownLinkType,
    };
    packet.map_or(Payload::Other, Payload::Ip)
}

fn after_ether_type(frame: &[u8], type_at: usize, header_length: usize) -> Option<&[u8]> {
    let mut rest = frame.get(header_length..)?;
    let mut ether_type = [frame[type_at], frame[type_at + 1]];
    loop {
        match EtherType(u16::from_be_bytes(ether_type)) {
            EtherType::IPV4 | EtherType::IPV6 => return Some(rest),
            EtherType::VLAN_TAGGED_FRAME
            | EtherType::PROVIDER_BRIDGING
            | EtherType::VLAN_DOUBLE_TAGGED_FRAME => {
                ether_type = *rest.get(2..)?.first_chunk()?;
                rest = &rest[4..];
            }
            PPPOE_SESSION => return in_ppp(rest.get(PPPOE_HEADER..)?),
            _ => return None,
        }
    }
}

/// The protocol takes two bytes, or one where it is compressed.
fn in_ppp(frame: &[u8]) -> Option<&[u8]> {
    match frame {
        [0, PPP_IPV4 | PPP_IPV6, packet @ ..] | [PPP_IPV4 | PPP_IPV6, packet @ ..] => Some(packet),
        _ => None,
    }
}

/// Its header starts with its own length, a record type, and the link type of the frame that follows.
fn in_pktap(frame: &[u8]) -> Option<Payload<'_>> {
    let word = |at: usize| Some(u32::from_le_bytes(*frame.get(at..)?.first_chunk()?));
    let inner_type = word(8).filter(|inner| !matches!(inner, 149 | 258))?;
    Some(payload(inner_type, frame.get(word(0)? as usize..)?))
}
