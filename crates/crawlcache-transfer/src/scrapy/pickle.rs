//! Reads a Python pickle as data. Nothing is imported or called: what would be is [`Value::Opaque`].
//! The opcodes are those of protocols 2 to 5 in Python's `pickletools`.

use std::collections::HashMap;

use bytes::{Buf, Bytes};

use crate::report::{Fault, damaged};

/// A response takes some hundreds. This bounds the memory that a small file can claim.
const MOST_OPCODES: usize = 200_000;

#[derive(Debug, Clone)]
pub(super) enum Value {
    Number(i64),
    /// Bytes, or text in UTF-8.
    Bytes(Bytes),
    /// A list, or a dictionary's keys and values in turn. It is an index, so that sharing, cycles and
    /// deep nesting cost nothing.
    Container(usize),
    Opaque,
}

impl Value {
    pub(super) fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub(super) fn bytes(&self) -> Option<&Bytes> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

#[derive(Default)]
pub(super) struct Pickle {
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: HashMap<u64, Value>,
    containers: Vec<Vec<Value>>,
}

impl Pickle {
    pub(super) fn load(mut rest: Bytes) -> Result<Self, Fault> {
        let mut pickle = Self::default();
        for _ in 0..MOST_OPCODES {
            match rest.try_get_u8() {
                Ok(b'.') if rest.is_empty() && pickle.stack.len() == 1 => return Ok(pickle),
                Ok(opcode) if pickle.step(opcode, &mut rest).is_some() => {}
                _ => break,
            }
        }
        Err(damaged("its pickle is cut short or malformed"))
    }

    /// A value of the dictionary that was pickled.
    pub(super) fn field(&self, name: &str) -> Option<&Value> {
        let (pairs, _) = self.items(self.stack.first()?).as_chunks();
        pairs.iter().find(|[key, _]| key.bytes().is_some_and(|key| key == name)).map(|[_, value]| value)
    }

    pub(super) fn items(&self, value: &Value) -> &[Value] {
        if let Value::Container(index) = value { &self.containers[*index] } else { &[] }
    }

    fn step(&mut self, opcode: u8, rest: &mut Bytes) -> Option<()> {
        let number = |rest: &mut Bytes, width| rest.try_get_uint_le(width).ok();
        let counted = |rest: &mut Bytes, width| {
            let length = usize::try_from(number(rest, width)?).ok().filter(|length| *length <= rest.len())?;
            Some(rest.split_to(length))
        };
        let pushed = match opcode {
            // PROTO, FRAME
            0x80 => return number(rest, 1).map(drop),
            0x95 => return number(rest, 8).map(drop),
            // MARK
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            // MEMOIZE, BINPUT, LONG_BINPUT, BINGET, LONG_BINGET
            0x94 => return self.remember(self.memo.len() as u64),
            b'q' => return self.remember(number(rest, 1)?),
            b'r' => return self.remember(number(rest, 4)?),
            b'h' => self.memo.get(&number(rest, 1)?)?.clone(),
            b'j' => self.memo.get(&number(rest, 4)?)?.clone(),
            // BININT1, BININT2, BININT
            b'K' => Value::Number(number(rest, 1)? as i64),
            b'M' => Value::Number(number(rest, 2)? as i64),
            b'J' => Value::Number(rest.try_get_i32_le().ok()?.into()),
            // Bytes and text, with a length of one, four or eight bytes.
            b'C' | b'U' | 0x8c => Value::Bytes(counted(rest, 1)?),
            b'B' | b'T' | b'X' => Value::Bytes(counted(rest, 4)?),
            0x8e | 0x8d | 0x96 => Value::Bytes(counted(rest, 8)?),
            // EMPTY_DICT, EMPTY_LIST, EMPTY_SET
            b'}' | b']' | 0x8f => {
                self.containers.push(Vec::new());
                Value::Container(self.containers.len() - 1)
            }
            // APPEND, SETITEM; APPENDS, SETITEMS, ADDITEMS
            b'a' => return self.pop(1).and_then(|items| self.extend(items)),
            b's' => return self.pop(2).and_then(|items| self.extend(items)),
            b'e' | b'u' | 0x90 => return self.pop_to_mark().and_then(|items| self.extend(items)),
            // BUILD, POP; POP_MARK
            b'b' | b'0' => return self.pop(1).map(drop),
            b'1' => return self.pop_to_mark().map(drop),
            _ => {
                match opcode {
                    // NONE, NEWTRUE, NEWFALSE, EMPTY_TUPLE; BINFLOAT; LONG1, LONG4
                    b'N' | 0x88 | 0x89 | b')' => {}
                    b'G' => drop(number(rest, 8)?),
                    0x8a => drop(counted(rest, 1)?),
                    0x8b => drop(counted(rest, 4)?),
                    // TUPLE1; TUPLE2, STACK_GLOBAL, REDUCE, NEWOBJ; TUPLE3, NEWOBJ_EX; TUPLE, FROZENSET
                    0x85 => drop(self.pop(1)?),
                    0x86 | 0x93 | b'R' | 0x81 => drop(self.pop(2)?),
                    0x87 | 0x92 => drop(self.pop(3)?),
                    b't' | 0x91 => drop(self.pop_to_mark()?),
                    // GLOBAL, with a line for the module and one for the name
                    b'c' => {
                        let end = memchr::memchr_iter(b'\n', rest).nth(1)?;
                        rest.advance(end + 1);
                    }
                    _ => return None,
                }
                Value::Opaque
            }
        };
        self.stack.push(pushed);
        Some(())
    }

    fn remember(&mut self, index: u64) -> Option<()> {
        self.memo.insert(index, self.stack.last()?.clone());
        Some(())
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Value>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Value>> {
        let count = self.stack.len().checked_sub(self.marks.pop()?)?;
        self.pop(count)
    }

    fn extend(&mut self, items: Vec<Value>) -> Option<()> {
        if let Value::Container(index) = self.stack.last()? {
            self.containers[*index].extend(items);
        }
        Some(())
    }
}
