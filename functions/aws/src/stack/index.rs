//! The chunk index in DynamoDB.
//!
//! A row's partition is `c`, the vault and the first two bytes of the chunk's id, which spreads any load. Its sort key
//! is the rest of the id, and the binary `p` is the pack, and the frame and slot in two big-endian bytes each.

use aws_sdk_dynamodb::types::AttributeValue;
use futures_util::{StreamExt, TryStreamExt, stream};
use holdfast_control::ports::{Batch, ChunkIndex, Result, Swap};
use holdfast_protocol::{ChunkId, PackId, Place, VaultId};

use super::table::{self, Guard, Item, Outcome, Table, binary, bytes, malformed};

const PARTITION_ID_BYTES: usize = 2;
/// DynamoDB has no batch of conditional writes, other than a transaction at twice the price.
const SWAPS_AT_ONCE: usize = 32;

fn key(vault: VaultId, chunk: ChunkId) -> Item {
    let (first, rest) = chunk.0.split_at(PARTITION_ID_BYTES);
    table::key(&[b"c", &vault.0[..], first].concat(), rest)
}

fn parse_chunk(item: &Item) -> Result<ChunkId> {
    let first = bytes(item, "pk")?.last_chunk::<PARTITION_ID_BYTES>().ok_or_else(malformed)?;
    ChunkId::from_slice(&[first, bytes(item, "sk")?].concat()).ok_or_else(malformed)
}

fn place_value(place: Place) -> AttributeValue {
    binary(&[&place.pack.0[..], &place.frame.to_be_bytes(), &place.slot.to_be_bytes()].concat())
}

fn parse_place(item: &Item) -> Result<Place> {
    match bytes(item, "p")?.split_first_chunk() {
        Some((&pack, &[a, b, c, d])) => {
            Ok(Place { pack: PackId(pack), frame: u16::from_be_bytes([a, b]), slot: u16::from_be_bytes([c, d]) })
        }
        _ => Err(malformed()),
    }
}

impl Table {
    async fn swap_one(&self, vault: VaultId, swap: &Swap) -> Result<Option<(ChunkId, Option<Place>)>> {
        let guard = swap.from.map_or_else(Guard::absent, |from| Guard::equal("p", place_value(from)));
        let mut item = key(vault, swap.chunk);
        item.extend(swap.to.map(|to| ("p".to_owned(), place_value(to))));
        let outcome = if swap.to.is_some() { self.put(item, guard).await } else { self.delete(item, guard).await };
        match outcome? {
            Outcome::Written => Ok(None),
            Outcome::Refused(held) => Ok(Some((swap.chunk, held.as_ref().map(parse_place).transpose()?))),
        }
    }
}

impl ChunkIndex for Table {
    fn get_many(&self, vault: VaultId, chunks: &[ChunkId]) -> Result<Batch<ChunkId, Place>> {
        let (found, unprocessed) = self.batch(chunks.iter().map(|&chunk| key(vault, chunk)).collect(), false)?;
        Ok(Batch {
            found: found.iter().map(|item| Ok((parse_chunk(item)?, parse_place(item)?))).collect::<Result<_>>()?,
            unprocessed: unprocessed.iter().map(parse_chunk).collect::<Result<_>>()?,
        })
    }

    fn swap(&self, vault: VaultId, swaps: &[Swap]) -> Result<Vec<(ChunkId, Option<Place>)>> {
        let outcomes = stream::iter(swaps).map(|swap| self.swap_one(vault, swap)).buffer_unordered(SWAPS_AT_ONCE);
        self.aws.block_on(outcomes.try_filter_map(async |refused| Ok(refused)).try_collect())
    }
}
