//! Reads a Python pickle of protocol 2 to 5 as plain data. A function call in the pickle is
//! recorded, but never run.
//!
//! All values are stored in one list, and refer to each other by index. A small file therefore
//! cannot use much memory or stack through shared or deeply nested values.

use std::{collections::HashMap, str};

/// The most opcodes to read. A real checkpoint has far fewer.
const MAX_STEPS: usize = 20_000_000;

/// An index into a pickle's list of values.
pub type Id = usize;

pub enum Value<'a> {
    /// An integer that is not negative.
    Count(usize),
    Text(&'a str),
    /// The items of a list, tuple or set. For a dict, keys and values alternate.
    Items(Vec<Id>),
    /// A module and a name in it.
    Global(&'a str, &'a str),
    /// A call that the pickle asks for. `items` are the entries that the pickle then sets on the
    /// result, for example on an `OrderedDict`.
    Call {
        callee: Id,
        arguments: Id,
        items: Vec<Id>,
    },
    /// A reference to data outside the pickle. PyTorch uses it for a tensor's storage.
    Persistent(Id),
    /// Any other value. None of these is needed to read a tensor.
    Other,
}

pub struct Pickle<'a> {
    values: Vec<Value<'a>>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle, and advances `bytes` past its end.
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self, String> {
        let mut machine = Machine::default();
        for _ in 0..MAX_STEPS {
            match take(bytes, 1)?[0] {
                b'.' => return Ok(Self { root: machine.pop()?, values: machine.values }),
                opcode => machine.step(opcode, bytes)?,
            }
        }
        Err(format!("its pickle data is past the limit of {MAX_STEPS} opcodes"))
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        0..self.values.len()
    }

    pub fn value(&self, id: Id) -> &Value<'a> {
        &self.values[id]
    }

    pub fn text(&self, id: Id) -> Option<&'a str> {
        if let Value::Text(text) = self.values[id] { Some(text) } else { None }
    }

    pub fn count(&self, id: Id) -> Option<usize> {
        if let Value::Count(count) = self.values[id] { Some(count) } else { None }
    }

    pub fn items(&self, id: Id) -> &[Id] {
        match &self.values[id] {
            Value::Items(items) | Value::Call { items, .. } => items,
            _ => &[],
        }
    }

    /// The entries of the dict `id` that have a string as their key.
    pub fn entries(&self, id: Id) -> impl Iterator<Item = (&'a str, Id)> {
        self.items(id)
            .as_chunks()
            .0
            .iter()
            .filter_map(|&[key, value]| Some((self.text(key)?, value)))
    }

    pub fn entry(&self, id: Id, wanted: &str) -> Option<Id> {
        self.entries(id).find_map(|(key, value)| (key == wanted).then_some(value))
    }

    /// Returns the arguments if `id` is a call of `function`.
    pub fn call(&self, function: &str, id: Id) -> Option<&[Id]> {
        let Value::Call { callee, arguments, .. } = self.values[id] else { return None };
        let Value::Global(module, name) = self.values[callee] else { return None };
        (function.rsplit_once('.') == Some((module, name))).then(|| self.items(arguments))
    }
}

pub fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], String> {
    bytes.split_off(..count).ok_or_else(|| "it ends too soon".into())
}

/// Reads an unsigned little-endian integer of `size` bytes.
pub fn number(bytes: &mut &[u8], size: usize) -> Result<usize, String> {
    Ok(take(bytes, size)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// Reads a length of `size` bytes, and then that many bytes.
fn counted<'a>(bytes: &mut &'a [u8], size: usize) -> Result<&'a [u8], String> {
    number(bytes, size).and_then(|count| take(bytes, count))
}

fn line<'a>(bytes: &mut &'a [u8]) -> Result<&'a str, String> {
    let length = bytes.iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len());
    Ok(str::from_utf8(&take(bytes, length + 1)?[..length]).unwrap_or_default())
}

fn text(bytes: &[u8]) -> Value<'_> {
    str::from_utf8(bytes).map_or(Value::Other, Value::Text)
}

/// Decodes a two's complement integer. A value that is negative or too long for a `usize` cannot be
/// a size, and becomes `Value::Other`.
fn integer<'a>(mut bytes: &[u8]) -> Result<Value<'a>, String> {
    let size = bytes.len();
    let is_negative = bytes.last().is_some_and(|&top| top >= 0x80);
    Ok(if is_negative || size > size_of::<usize>() {
        Value::Other
    } else {
        Value::Count(number(&mut bytes, size)?)
    })
}

#[derive(Default)]
struct Machine<'a> {
    values: Vec<Value<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Machine<'a> {
    /// Handles one opcode. The comments name the opcodes as Python's `pickletools` does.
    fn step(&mut self, opcode: u8, bytes: &mut &'a [u8]) -> Result<(), String> {
        let value = match opcode {
            // PROTO, FRAME, MARK, POP and BUILD, POP_MARK
            0x80 => return take(bytes, 1).map(drop),
            0x95 => return take(bytes, 8).map(drop),
            b'(' => return self.mark(),
            b'0' | b'b' => return self.pop().map(drop),
            b'1' => return self.pop_to_mark().map(drop),
            // BINPUT, LONG_BINPUT, MEMOIZE, BINGET, LONG_BINGET
            b'q' => return self.remember(number(bytes, 1)?),
            b'r' => return self.remember(number(bytes, 4)?),
            0x94 => return self.remember(self.memo.len()),
            b'h' => return self.recall(number(bytes, 1)?),
            b'j' => return self.recall(number(bytes, 4)?),
            // APPEND, SETITEM, APPENDS, SETITEMS, ADDITEMS
            b'a' => return self.pop_many(1).and_then(|items| self.extend(items)),
            b's' => return self.pop_many(2).and_then(|items| self.extend(items)),
            b'e' | b'u' | 0x90 => return self.pop_to_mark().and_then(|items| self.extend(items)),
            // NONE, NEWTRUE, NEWFALSE, BINFLOAT, the four kinds of bytes
            b'N' | 0x88 | 0x89 => Value::Other,
            b'G' => take(bytes, 8).map(|_| Value::Other)?,
            b'C' => counted(bytes, 1).map(|_| Value::Other)?,
            b'B' => counted(bytes, 4).map(|_| Value::Other)?,
            0x8e | 0x96 => counted(bytes, 8).map(|_| Value::Other)?,
            // BININT1, BININT2, BININT, LONG1, LONG4
            b'K' => Value::Count(number(bytes, 1)?),
            b'M' => Value::Count(number(bytes, 2)?),
            b'J' => integer(take(bytes, 4)?)?,
            0x8a => integer(counted(bytes, 1)?)?,
            0x8b => integer(counted(bytes, 4)?)?,
            // Strings, with lengths of 1, 4 and 8 bytes
            0x8c | b'U' => text(counted(bytes, 1)?),
            b'X' | b'T' => text(counted(bytes, 4)?),
            0x8d => text(counted(bytes, 8)?),
            // An empty tuple, list, dict or set; TUPLE1 to 3; TUPLE, LIST, DICT, FROZENSET
            b')' | b']' | b'}' | 0x8f => Value::Items(Vec::new()),
            0x85..=0x87 => Value::Items(self.pop_many(usize::from(opcode - 0x84))?),
            b't' | b'l' | b'd' | 0x91 => Value::Items(self.pop_to_mark()?),
            // GLOBAL, STACK_GLOBAL, REDUCE and NEWOBJ, NEWOBJ_EX, BINPERSID
            b'c' => Value::Global(line(bytes)?, line(bytes)?),
            0x93 => {
                match self.pop_many(2)?.iter().map(|&id| &self.values[id]).collect::<Vec<_>>()[..] {
                    [Value::Text(module), Value::Text(name)] => Value::Global(module, name),
                    _ => Value::Other,
                }
            }
            b'R' | 0x81 => {
                Value::Call { arguments: self.pop()?, callee: self.pop()?, items: Vec::new() }
            }
            0x92 => self.pop_many(3).map(|_| Value::Other)?,
            b'Q' => Value::Persistent(self.pop()?),
            _ => return Err(format!("its pickle data has the unknown opcode {opcode:#04x}")),
        };
        self.stack.push(self.values.len());
        self.values.push(value);
        Ok(())
    }

    fn top(&self) -> Result<Id, String> {
        self.stack.last().copied().ok_or_else(out_of_order)
    }

    fn pop(&mut self) -> Result<Id, String> {
        self.stack.pop().ok_or_else(out_of_order)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>, String> {
        let kept = self.stack.len().checked_sub(count).ok_or_else(out_of_order)?;
        Ok(self.stack.split_off(kept))
    }

    fn mark(&mut self) -> Result<(), String> {
        self.marks.push(self.stack.len());
        Ok(())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>, String> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(out_of_order)?)
    }

    fn remember(&mut self, slot: usize) -> Result<(), String> {
        self.memo.insert(slot, self.top()?);
        Ok(())
    }

    fn recall(&mut self, slot: usize) -> Result<(), String> {
        self.stack.push(*self.memo.get(&slot).ok_or_else(out_of_order)?);
        Ok(())
    }

    fn extend(&mut self, more: Vec<Id>) -> Result<(), String> {
        let container = self.top()?;
        if let Value::Items(items) | Value::Call { items, .. } = &mut self.values[container] {
            items.extend(more);
        }
        Ok(())
    }
}

fn out_of_order() -> String {
    "its pickle data refers to a value that it has not defined".into()
}
