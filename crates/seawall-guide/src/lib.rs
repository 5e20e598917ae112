#![doc = include_str!("../../../docs/library.md")]
#![doc = include_str!("../../../docs/jobs.md")]
#![doc = include_str!("../../../docs/camunda.md")]
