//! What turns and handoffs have spent.

/// A query of the index with a row for each turn and each handoff. Every sum of usage reads it.
pub const SPENDING: &str = "SELECT record, login, runner, input_tokens, output_tokens, cost_usd,
      milliseconds, received, seq, 1 AS is_turn FROM turn
    UNION ALL
    SELECT record, sender, CAST(message ->> 'runner' AS TEXT), message ->> '$.usage.input_tokens',
      message ->> '$.usage.output_tokens', message ->> '$.usage.cost_usd', 0, received, 0, 0
    FROM entry WHERE kind = 'handoff' AND rank IN ('retired', 'developer', 'trusted')";
