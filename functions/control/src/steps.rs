//! The steps of the workflows by name, and the plain loop that runs them where there is no scheduler.

use std::time::Duration;

use holdfast_protocol::api::ApiError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Result, failed};
use crate::{Control, StepError};

/// The retries that the state machines have too.
const RETRIES: u32 = 6;

pub fn parse<T: DeserializeOwned>(state: Value) -> Result<T> {
    serde_json::from_value(state).map_err(|error| failed(format!("the workflow's state is not valid: {error}")))
}

pub fn output(state: &impl Serialize, more: bool) -> Value {
    json!({ "state": state, "more": more })
}

/// What a state machine's `Catch`, or the plain loop, left under `error` in the state.
pub fn caught(state: &Value) -> String {
    let error = &state["error"];
    let cause = error["Cause"].as_str().filter(|cause| !cause.is_empty());
    let cause = cause.or(error["Error"].as_str()).unwrap_or("a step failed; its log says why");
    // Lambda wraps the message of a function's own error in JSON.
    let wrapped: Value = serde_json::from_str(cause).unwrap_or_default();
    let message = wrapped["errorMessage"].as_str().unwrap_or(cause);
    message[..message.floor_char_boundary(500)].to_owned()
}

impl Control {
    /// Runs one step, such as `ingest.accept`. While the output's `more` is true, it must run again on the new `state`.
    pub fn step(&self, step: &str, state: Value) -> std::result::Result<Value, StepError> {
        Ok(match step.split_once('.') {
            Some(("ingest", name)) => self.ingest_step(name, state),
            Some((workflow, name)) => self.run_step(workflow, name, state),
            None => Err(no_step(step)),
        }?)
    }

    /// Runs a step until it has no more to do, and returns its last output. After an error, `state` has the cause.
    pub(crate) fn drive(&self, step: &str, state: &mut Value) -> std::result::Result<Value, StepError> {
        let mut retries = 0;
        loop {
            match self.step(step, state.clone()) {
                Ok(mut output) => {
                    (*state, retries) = (output["state"].take(), 0);
                    if output["more"] != true {
                        return Ok(output);
                    }
                }
                Err(StepError::Transient(_)) if retries < RETRIES => {
                    self.ports.clock.sleep(Duration::from_secs(1 << retries));
                    retries += 1;
                }
                Err(error) => {
                    state["error"] = json!({ "Cause": error.to_string() });
                    return Err(error);
                }
            }
        }
    }
}

pub fn no_step(step: &str) -> ApiError {
    failed(format!("there is no step {step:?}; the state machines and the functions must be of one release"))
}
