//! Just enough of a class file assembler to make tiny clients without Java.

use std::io::Write;
use std::path::{Path, PathBuf};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

pub const DUP: u8 = 0x59;
pub const IASTORE: u8 = 0x4f;
pub const ALOAD_0: u8 = 0x2a;
pub const GETSTATIC: u8 = 0xb2;
pub const PUTSTATIC: u8 = 0xb3;
pub const INVOKEVIRTUAL: u8 = 0xb6;
pub const INVOKESPECIAL: u8 = 0xb7;
pub const INVOKESTATIC: u8 = 0xb8;
pub const BIG_INTEGER: &str = "Ljava/math/BigInteger;";

#[derive(Default)]
pub struct Class {
    name: String,
    parent: String,
    pool: Vec<Vec<u8>>,
    methods: Vec<Vec<u8>>,
    code: Vec<u8>,
}

impl Class {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            parent: "java/lang/Object".into(),
            ..Self::default()
        }
    }

    pub fn new_enum(name: &str) -> Self {
        Self {
            parent: "java/lang/Enum".into(),
            ..Self::new(name)
        }
    }

    /// Equal constants share an entry, as they do with javac.
    fn constant(&mut self, tag: u8, parts: &[&[u8]]) -> [u8; 2] {
        let entry = [&[tag][..], &parts.concat()].concat();
        let index = self
            .pool
            .iter()
            .position(|other| *other == entry)
            .unwrap_or_else(|| {
                self.pool.push(entry);
                self.pool.len() - 1
            });
        (index as u16 + 1).to_be_bytes()
    }

    fn utf8(&mut self, text: &str) -> [u8; 2] {
        self.constant(1, &[&(text.len() as u16).to_be_bytes(), text.as_bytes()])
    }

    fn class(&mut self, name: &str) -> [u8; 2] {
        let name = self.utf8(name);
        self.constant(7, &[&name])
    }

    pub fn op(&mut self, bytes: &[u8]) -> &mut Self {
        self.code.extend(bytes);
        self
    }

    pub fn int(&mut self, value: i32) -> &mut Self {
        match value {
            -1..=5 => self.op(&[(3 + value) as u8]),
            -128..=127 => self.op(&[0x10, value as u8]),
            _ => self.op(&[0x11]).op(&(value as i16).to_be_bytes()),
        }
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        let text = self.utf8(text);
        match self.constant(8, &[&text]) {
            [0, index] => self.op(&[0x12, index]),
            wide => self.op(&[0x13]).op(&wide),
        }
    }

    pub fn member(&mut self, opcode: u8, class: &str, name: &str, descriptor: &str) -> &mut Self {
        let class = self.class(class);
        let name = self.utf8(name);
        let descriptor = self.utf8(descriptor);
        let name_and_type = self.constant(12, &[&name, &descriptor]);
        let member = self.constant(
            if opcode < INVOKEVIRTUAL { 9 } else { 10 },
            &[&class, &name_and_type],
        );
        self.op(&[opcode]).op(&member)
    }

    pub fn new_object(&mut self, class: &str) -> &mut Self {
        let index = self.class(class);
        self.op(&[0xbb]).op(&index).op(&[DUP])
    }

    /// `field = new class(text, numbers...)`.
    pub fn construct(
        &mut self,
        field: &str,
        class: &str,
        text: Option<&str>,
        numbers: &[i32],
    ) -> &mut Self {
        self.new_object(class);
        if let Some(text) = text {
            self.string(text);
        }
        for &number in numbers {
            self.int(number);
        }
        let descriptor = format!(
            "({}{})V",
            text.map_or("", |_| "Ljava/lang/String;"),
            "I".repeat(numbers.len())
        );
        let owner = self.name.clone();
        self.member(INVOKESPECIAL, class, "<init>", &descriptor)
            .member(PUTSTATIC, &owner, field, &format!("L{class};"))
    }

    /// Makes a static method of the code so far.
    pub fn method(&mut self, name: &str, descriptor: &str) -> &mut Self {
        let code = std::mem::take(&mut self.op(&[0xb1]).code);
        let body = [
            &[0, 9, 0, 9][..],
            &(code.len() as u32).to_be_bytes(),
            &code,
            &[0; 4],
        ]
        .concat();
        let head = [
            [0, 8],
            self.utf8(name),
            self.utf8(descriptor),
            [0, 1],
            self.utf8("Code"),
        ]
        .concat();
        self.methods
            .push([&head[..], &(body.len() as u32).to_be_bytes(), &body].concat());
        self
    }

    pub fn file(&mut self) -> (String, Vec<u8>) {
        let this = self.class(&self.name.clone());
        let parent = self.class(&self.parent.clone());
        let count = |items: usize| (items as u16).to_be_bytes();
        let head = [
            [0xca, 0xfe],
            [0xba, 0xbe],
            [0, 0],
            [0, 49],
            count(self.pool.len() + 1),
        ]
        .concat();
        let middle = [
            [0, 0x21],
            this,
            parent,
            [0, 0],
            [0, 0],
            count(self.methods.len()),
        ]
        .concat();
        (
            format!("{}.class", self.name),
            [
                head,
                self.pool.concat(),
                middle,
                self.methods.concat(),
                vec![0, 0],
            ]
            .concat(),
        )
    }
}

pub fn jar(folder: &Path, files: &[(String, Vec<u8>)]) -> PathBuf {
    let path = folder.join("client.jar");
    let mut jar = ZipWriter::new(std::fs::File::create(&path).unwrap());
    for (name, bytes) in files {
        jar.start_file(name, SimpleFileOptions::default()).unwrap();
        jar.write_all(bytes).unwrap();
    }
    jar.finish().unwrap();
    path
}
