//! Speaks OpenAI chat completions.
