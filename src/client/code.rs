//! A class's bytecode, read without running it.

use cafebabe::attributes::AttributeData;
use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::{LiteralConstant, Loadable, MemberRef};
use cafebabe::{ClassFile, MethodInfo};

use super::jar::Class;

/// An instruction, and its offset in its method.
pub type Step<'a> = (usize, Opcode<'a>);

pub struct Method<'a> {
    pub class: &'a ClassFile<'a>,
    /// Which of the classes it is in.
    pub class_index: usize,
    pub info: &'a MethodInfo<'a>,
    pub steps: &'a [Step<'a>],
    /// Where its code starts in the class file.
    pub start: usize,
}

/// Visits every method that has code, one class at a time. Returns how many classes could not be parsed.
pub fn for_each_method(classes: &[Class], mut visit: impl FnMut(&Method)) -> usize {
    let mut unreadable = 0;
    for (class_index, Class { bytes, .. }) in classes.iter().enumerate() {
        let Ok(class) = &cafebabe::parse_class(bytes) else {
            unreadable += 1;
            continue;
        };
        for info in &class.methods {
            for attribute in &info.attributes {
                if let AttributeData::Code(code) = &attribute.data
                    && let Some(bytecode) = &code.bytecode
                {
                    let start = code.code.as_ptr().addr() - bytes.as_ptr().addr();
                    visit(&Method {
                        class,
                        class_index,
                        info,
                        steps: &bytecode.opcodes,
                        start,
                    });
                }
            }
        }
    }
    unreadable
}

/// Where in its file a class has instructions that name a field or a method.
pub fn member_uses(class: &Class) -> Vec<usize> {
    const GETSTATIC_TO_INVOKESTATIC: std::ops::RangeInclusive<u8> = 0xb2..=0xb8;
    let mut places = Vec::new();
    for_each_method(std::slice::from_ref(class), |method| {
        places.extend(method.steps.iter().map(|(offset, _)| method.start + offset));
    });
    places.retain(|&at| GETSTATIC_TO_INVOKESTATIC.contains(&class.bytes[at]));
    places
}

/// The integer that an instruction pushes.
pub fn int((_, opcode): &Step) -> Option<i32> {
    Some(match opcode {
        Opcode::IconstM1 => -1,
        Opcode::Iconst0 => 0,
        Opcode::Iconst1 => 1,
        Opcode::Iconst2 => 2,
        Opcode::Iconst3 => 3,
        Opcode::Iconst4 => 4,
        Opcode::Iconst5 => 5,
        Opcode::Bipush(value) => (*value).into(),
        Opcode::Sipush(value) => (*value).into(),
        _ => match literal(opcode)? {
            LiteralConstant::Integer(value) => *value,
            _ => return None,
        },
    })
}

/// The string that an instruction pushes.
pub fn text<'a>((_, opcode): &'a Step) -> Option<&'a str> {
    match literal(opcode)? {
        LiteralConstant::String(text) => Some(text),
        _ => None,
    }
}

fn literal<'a>(opcode: &'a Opcode) -> Option<&'a LiteralConstant<'a>> {
    match opcode {
        Opcode::Ldc(Loadable::LiteralConstant(value))
        | Opcode::LdcW(Loadable::LiteralConstant(value)) => Some(value),
        _ => None,
    }
}

/// A static field: its class and its name.
pub type Field = (String, String);

fn field(member: &MemberRef) -> Field {
    (
        member.class_name.to_string(),
        member.name_and_type.name.to_string(),
    )
}

pub fn loaded_field((_, opcode): &Step) -> Option<Field> {
    if let Opcode::Getstatic(member) = opcode {
        Some(field(member))
    } else {
        None
    }
}

pub fn stored_field((_, opcode): &Step) -> Option<Field> {
    if let Opcode::Putstatic(member) = opcode {
        Some(field(member))
    } else {
        None
    }
}

/// A `new Class(...)`.
pub struct Construction<'a> {
    pub class: &'a str,
    /// `None` if one of them is computed.
    pub arguments: Option<&'a [Step<'a>]>,
    pub stored_in: Option<Field>,
}

pub fn constructions<'a>(steps: &'a [Step<'a>]) -> impl Iterator<Item = Construction<'a>> {
    steps.iter().enumerate().filter_map(|(at, (_, opcode))| {
        let Opcode::New(class) = opcode else { return None };
        let rest = steps.get(at + 2..)?;
        let is_plain = |step: &Step| {
            int(step).is_some() || text(step).is_some() || matches!(step.1, Opcode::Getstatic(_) | Opcode::AconstNull)
        };
        let (arguments, after) = rest.split_at(rest.iter().take_while(|step| is_plain(step)).count());
        let called = matches!(after.first(), Some((_, Opcode::Invokespecial(call))) if call.class_name == *class);
        let stored_in = after.get(1).filter(|_| called).and_then(stored_field);
        Some(Construction { class, arguments: called.then_some(arguments), stored_in })
    })
}
