// Package tinyrepl is the root of a deep learning framework, and holds no code.
//
//   - tensor has lazy arrays and their gradients. Start there.
//   - nn has layers, optim has optimizers, and jit makes a training step faster.
//   - datasets loads data, state saves and loads weights, and show draws progress and pictures.
//   - distributions draws samples, and gives their densities.
//   - mount lets whatever loads a file read one that is embedded or in memory.
//   - distributed trains in several processes.
//   - The packages under models run pretrained models: see lm, bert, vision and whisper.
//
// The REPL is the command in cmd/tinyrepl, and the manual is in the folder docs.
package tinyrepl
