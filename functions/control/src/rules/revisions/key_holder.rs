//! Checking that an order comes from a key holder, and that no later key holder has taken over.

use holdfast_protocol::RunId;
use holdfast_protocol::api::{ApiError, Call, ErrorCode, SignedOrder};
use serde::Serialize;

use crate::base::error::{Result, conflict};
use crate::nouns::keyrings;
use crate::storage::rows::{RevisionsRow, TokenRow, VaultRow};
use crate::storage::{Tx, Vault, transact};

/// The sender of an order whose signature has been checked. Each run of a key holder's command takes a turn, and only
/// the latest turn may change anything.
pub struct KeyHolder<'a> {
    pub vault: &'a Vault<'a>,
    pub turn: RunId,
    /// The name of the token that brought the order.
    pub actor: &'a str,
}

impl<'a> KeyHolder<'a> {
    /// Checks the call's signature, and returns its sender and the order in it.
    pub fn verify<T: Serialize>(vault: &'a Vault<'a>, who: &'a TokenRow, call: SignedOrder<T>) -> Result<(Self, T)>
    where
        SignedOrder<T>: Call,
    {
        let message = SignedOrder::<T>::message(vault.id, call.turn, &call.order);
        if !keyrings::verify(call.key, &message, call.signature) || !keyrings::is_signer(vault, call.key)? {
            let refusal = format!("`{}` takes the signature of this vault's keyring", SignedOrder::<T>::NAME);
            return Err(ApiError::new(ErrorCode::Forbidden, refusal));
        }
        Ok((Self { vault, turn: call.turn, actor: &who.name }, call.order))
    }

    /// The incarnation, which must stay as it is for the transaction to go through.
    pub fn incarnation(&self, tx: &mut Tx) -> Result<u64> {
        let row = tx.guard::<VaultRow>(&())?.filter(|row| !row.recovering);
        let unready = || conflict("nothing is revised until a recovery has finished; run `holdfast recover`");
        row.map(|row| row.incarnation).ok_or_else(unready)
    }

    /// A transaction that goes through only while this turn is the latest.
    pub fn in_turn<T>(&self, mut decide: impl FnMut(&mut Tx, RevisionsRow) -> Result<T>) -> Result<T> {
        transact(self.vault, |tx| {
            let mine = Some((self.turn, self.incarnation(tx)?));
            match tx.guard::<RevisionsRow>(&())?.filter(|row| row.turn == mine) {
                Some(row) => decide(tx, row),
                None => Err(conflict("a later run has taken over; run this again when that has ended")),
            }
        })
    }
}
