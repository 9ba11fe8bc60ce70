// What the simulator is told to answer.

export const DIALECTS = ["openai", "llama_cpp"];

export const says = (text) => ({ output: [{ text }] });

export const WEATHER_CALL = { function_call: { name: "weather", arguments: '{"city":"Oslo"}' } };

/** Forty words, with a wait at the gate after ten. */
export const GATED = { output: [{ words: 40 }], gates: [{ name: "gate", at: { deltas: 10 } }] };

/** A failure after some text, which is billed. */
export const FAILS = {
  ...says("It began well"),
  ending: { failed: { code: "server_error", message: "The model broke down." } },
};
