//! Where a client's strings and big numbers go.
//!
//! Each method is followed from top to bottom with a stack of what its values are made of. That is enough for what
//! compilers and obfuscators do with keys: copies between fields, getters, dummy arguments, and digits in pieces.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use cafebabe::MethodAccessFlags;
use cafebabe::attributes::AttributeData;
use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::{
    BootstrapArgument, InvokeDynamic, LiteralConstant, Loadable, MemberRef,
};

use super::parse;
use crate::client::code::{self, Method, Step};
use crate::client::jar::Class;

const BIG_INTEGER: &str = "java/math/BigInteger";
const BIG_INTEGER_TYPE: &str = "Ljava/math/BigInteger;";
/// In a concatenation recipe, these stand for the next argument and the next constant.
const RECIPE_ARGUMENT: char = '\u{1}';
const RECIPE_CONSTANT: char = '\u{2}';

/// Some or all of a string constant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub class_index: usize,
    pub constant: Rc<str>,
    pub range: Range<usize>,
    /// Where in the class file it is loaded. `None` for a part of a recipe.
    pub loaded_at: Option<usize>,
}

/// Where a value can be left for later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Field { name: String, class: String },
    Result { method: String },
    Parameter { method: String, position: usize },
}

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Unknown,
    Int(i64),
    Text(Piece),
    Joined(Rc<[Value]>),
    /// An object whose constructor has not run, by the offset of its `new`.
    New(usize),
    Number(Rc<(Value, u32)>),
    From(Rc<Place>),
}

#[derive(Default)]
pub struct Flow {
    pub stored: BTreeMap<Place, Vec<Value>>,
    /// Each `new BigInteger`.
    pub made: Vec<Value>,
    pub passed_together: Vec<(Value, Value)>,
    pub loads: BTreeMap<(usize, Rc<str>), usize>,
}

impl Flow {
    pub fn of(classes: &[Class]) -> Self {
        let mut flow = Self::default();
        code::for_each_method(classes, |method| Frame::new(&mut flow, method).run());
        flow
    }
}

struct Frame<'f, 'a> {
    flow: &'f mut Flow,
    method: &'f Method<'a>,
    stack: Vec<Value>,
    locals: BTreeMap<u16, Value>,
}

/// The types of a method descriptor's parameters, and of its result.
fn types_of(descriptor: &str) -> (Vec<&str>, &str) {
    let (mut rest, result) = descriptor
        .trim_start_matches('(')
        .split_once(')')
        .unwrap_or(("", "V"));
    let mut parameters = Vec::new();
    while !rest.is_empty() {
        let element = rest.trim_start_matches('[');
        let length = if element.starts_with('L') {
            element.find(';').map_or(element.len(), |end| end + 1)
        } else {
            1
        };
        let (parameter, after) = rest
            .split_at_checked(rest.len() - element.len() + length)
            .unwrap_or((rest, ""));
        parameters.push(parameter);
        rest = after;
    }
    (parameters, result)
}

fn is_followed(field_type: &str) -> bool {
    field_type == BIG_INTEGER_TYPE || field_type == "Ljava/lang/String;"
}

fn field(member: &MemberRef) -> Place {
    Place::Field {
        name: member.name_and_type.name.to_string(),
        class: member.class_name.to_string(),
    }
}

impl<'f, 'a> Frame<'f, 'a> {
    fn new(flow: &'f mut Flow, method: &'f Method<'a>) -> Self {
        let mut frame = Self {
            flow,
            method,
            stack: Vec::new(),
            locals: BTreeMap::new(),
        };
        let descriptor = method.info.descriptor.to_string();
        let mut slot = u16::from(!method.info.access_flags.contains(MethodAccessFlags::STATIC));
        for (position, parameter) in types_of(&descriptor).0.into_iter().enumerate() {
            if is_followed(parameter) {
                let place = Place::Parameter {
                    method: frame.own_name(),
                    position,
                };
                frame.locals.insert(slot, Value::From(place.into()));
            }
            slot = slot.saturating_add(if matches!(parameter, "J" | "D") { 2 } else { 1 });
        }
        frame
    }

    fn own_name(&self) -> String {
        format!(
            "{}.{}{}",
            self.method.class.this_class, self.method.info.name, self.method.info.descriptor
        )
    }

    fn run(mut self) {
        for step in self.method.steps {
            self.step(step);
        }
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().unwrap_or_default()
    }

    /// For an instruction whose result is of no interest.
    fn compute(&mut self, operands: usize, results: usize) {
        self.stack
            .truncate(self.stack.len().saturating_sub(operands));
        self.stack.extend(vec![Value::Unknown; results]);
    }

    fn store(&mut self, place: Place, value: Value) {
        let could_be_digits =
            |piece: &Piece| piece.constant.bytes().all(|byte| byte.is_ascii_hexdigit());
        match &value {
            Value::Unknown | Value::Int(_) | Value::New(_) => {}
            Value::Text(piece) if !could_be_digits(piece) => {}
            _ => self.flow.stored.entry(place).or_default().push(value),
        }
    }

    fn step(&mut self, step: &Step) {
        use Opcode::*;
        if let Some(number) = code::int(step) {
            return self.stack.push(Value::Int(number.into()));
        }
        if let Some(text) = code::text(step) {
            let piece = self.piece(text, 0..text.len(), Some(self.method.start + step.0));
            if parse(text, 16).is_some() {
                *self
                    .flow
                    .loads
                    .entry((piece.class_index, piece.constant.clone()))
                    .or_default() += 1;
            }
            return self.stack.push(Value::Text(piece));
        }
        match &step.1 {
            Ldc2W(Loadable::LiteralConstant(LiteralConstant::Long(number))) => {
                self.stack.push(Value::Int(*number))
            }
            New(_) => self.stack.push(Value::New(step.0)),
            Dup => self.stack.extend(self.stack.last().cloned()),
            Aload(slot) => self
                .stack
                .push(self.locals.get(slot).cloned().unwrap_or_default()),
            Astore(slot) => {
                let value = self.pop();
                self.locals.insert(*slot, value);
            }
            Getstatic(member) | Getfield(member) => {
                self.compute(usize::from(matches!(step.1, Getfield(_))), 0);
                let is_followed = is_followed(&member.name_and_type.descriptor);
                self.stack.push(if is_followed {
                    Value::From(field(member).into())
                } else {
                    Value::Unknown
                });
            }
            Putstatic(member) | Putfield(member) => {
                let value = self.pop();
                self.store(field(member), value);
                self.compute(usize::from(matches!(step.1, Putfield(_))), 0);
            }
            Areturn => {
                let value = self.pop();
                self.store(
                    Place::Result {
                        method: self.own_name(),
                    },
                    value,
                );
            }
            Invokestatic(call) => self.call(call, Receiver::None),
            Invokevirtual(call) | Invokespecial(call) | Invokeinterface(call, _) => {
                self.call(call, Receiver::OnStack)
            }
            Invokedynamic(call) => self.concatenate(call),
            Nop | Checkcast(_) | Iinc(..) | I2l => {}
            AconstNull | Iload(_) | Lload(_) | Fload(_) | Dload(_) | Lconst0 | Lconst1 | Ldc(_)
            | LdcW(_) | Ldc2W(_) => {
                self.compute(0, 1);
            }
            I2b | I2c | I2s | L2i | Ineg | Arraylength => self.compute(1, 1),
            Iadd | Isub | Imul | Idiv | Irem | Iand | Ior | Ixor | Ishl | Ishr | Iushr | Ladd
            | Lsub | Lmul | Lxor | Aaload | Baload | Iaload => self.compute(2, 1),
            // The value before a `goto` is one arm of a `?:`, and the other arm will push its own.
            Pop | Istore(_) | Goto(_) | Ifeq(_) | Ifne(_) | Iflt(_) | Ifle(_) | Ifgt(_)
            | Ifge(_) | Ifnull(_) | Ifnonnull(_) => self.compute(1, 0),
            _ => self.stack.clear(),
        }
    }

    fn piece(&self, constant: &str, range: Range<usize>, loaded_at: Option<usize>) -> Piece {
        Piece {
            class_index: self.method.class_index,
            constant: constant.into(),
            range,
            loaded_at,
        }
    }

    fn arguments(&mut self, count: usize) -> Vec<Value> {
        let mut arguments: Vec<_> = (0..count).map(|_| self.pop()).collect();
        arguments.reverse();
        arguments
    }

    fn call(&mut self, call: &MemberRef, receiver: Receiver) {
        let name = &*call.name_and_type.name;
        let descriptor = &*call.name_and_type.descriptor;
        let (parameters, result_type) = types_of(descriptor);
        let arguments = self.arguments(parameters.len());
        let receiver = if receiver == Receiver::OnStack {
            self.pop()
        } else {
            Value::Unknown
        };
        let numbers: Vec<_> = arguments
            .iter()
            .zip(&parameters)
            .filter(|(_, it)| **it == BIG_INTEGER_TYPE)
            .collect();
        for (at, (first, _)) in numbers.iter().enumerate() {
            let later = numbers[at + 1..]
                .iter()
                .map(|(second, _)| ((*first).clone(), (*second).clone()));
            self.flow.passed_together.extend(later);
        }

        let is_text = matches!(
            &*call.class_name,
            "java/lang/String" | "java/lang/StringBuilder" | "java/lang/StringBuffer"
        );
        let result = match (name, &arguments[..]) {
            ("<init>", _) if call.class_name == BIG_INTEGER => self.number(&arguments),
            ("valueOf", [Value::Int(_)]) if call.class_name == BIG_INTEGER => {
                self.number(&arguments)
            }
            ("<init>", [] | [Value::Int(_)]) if is_text => Value::Joined(Rc::new([])),
            ("<init>" | "valueOf", [text]) if is_text => text.clone(),
            ("append" | "concat", [text]) if is_text => {
                joined(vec![receiver.clone(), text.clone()])
            }
            ("toString" | "intern" | "trim", []) if is_text => receiver.clone(),
            _ if call.class_name.starts_with("java/") => Value::Unknown,
            _ => {
                let method = format!("{}.{name}{descriptor}", call.class_name);
                for (position, argument) in arguments.into_iter().enumerate() {
                    self.store(
                        Place::Parameter {
                            method: method.clone(),
                            position,
                        },
                        argument,
                    );
                }
                if is_followed(result_type) {
                    Value::From(Place::Result { method }.into())
                } else {
                    Value::Unknown
                }
            }
        };
        match (receiver, self.stack.last_mut()) {
            (Value::New(made), Some(top)) if matches!(*top, Value::New(copy) if copy == made) => {
                *top = result
            }
            _ if result_type != "V" => self.stack.push(result),
            _ => {}
        }
    }

    fn number(&mut self, arguments: &[Value]) -> Value {
        let number = match arguments {
            [digits] => Value::Number(Rc::new((digits.clone(), 10))),
            [digits, Value::Int(radix @ (10 | 16))] => {
                Value::Number(Rc::new((digits.clone(), *radix as u32)))
            }
            _ => return Value::Unknown,
        };
        self.flow.made.push(number.clone());
        number
    }

    /// From Java 9, `a + b` compiles to a recipe that holds its constant parts.
    fn concatenate(&mut self, call: &InvokeDynamic) {
        let (parameters, result_type) = types_of(&call.name_and_type.descriptor);
        let mut arguments = self.arguments(parameters.len()).into_iter();
        let mut texts = self.bootstrap_texts(call).into_iter();
        let (Some(recipe), "makeConcatWithConstants") = (texts.next(), &*call.name_and_type.name)
        else {
            return self.compute(0, usize::from(result_type != "V"));
        };
        let mut parts = Vec::new();
        let mut start = 0;
        for (at, mark) in recipe.match_indices([RECIPE_ARGUMENT, RECIPE_CONSTANT]) {
            parts.push(Value::Text(self.piece(recipe, start..at, None)));
            if mark.starts_with(RECIPE_ARGUMENT) {
                parts.extend(arguments.next());
            } else {
                parts.extend(
                    texts
                        .next()
                        .map(|text| Value::Text(self.piece(text, 0..text.len(), None))),
                );
            }
            start = at + 1;
        }
        parts.push(Value::Text(self.piece(recipe, start..recipe.len(), None)));
        self.stack.push(joined(parts));
    }

    fn bootstrap_texts(&self, call: &InvokeDynamic) -> Vec<&'a str> {
        let entry =
            self.method
                .class
                .attributes
                .iter()
                .find_map(|attribute| match &attribute.data {
                    AttributeData::BootstrapMethods(entries) => {
                        entries.get(usize::from(call.attr_index))
                    }
                    _ => None,
                });
        let text = |argument: &'a BootstrapArgument| match argument {
            BootstrapArgument::LiteralConstant(LiteralConstant::String(text)) => Some(&**text),
            _ => None,
        };
        entry
            .into_iter()
            .flat_map(|entry| &entry.arguments)
            .map_while(text)
            .collect()
    }
}

/// Flat, so that a long chain of `append` calls makes no deep value.
fn joined(parts: Vec<Value>) -> Value {
    const MAX_PIECES: usize = 256;
    let mut flat = Vec::new();
    for part in parts {
        match part {
            Value::Joined(inner) => flat.extend(inner.iter().cloned()),
            Value::Text(_) | Value::From(_) => flat.push(part),
            _ => return Value::Unknown,
        }
    }
    if flat.len() > MAX_PIECES {
        Value::Unknown
    } else {
        Value::Joined(flat.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiver {
    None,
    OnStack,
}
