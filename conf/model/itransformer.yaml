_target_: varicast.models.transformer.transformer
inverted: ${inverted}
attention: ${attention}
ablation: ${ablation}
d_model: 512
n_heads: 8
e_layers: 2
d_ff: 2048
dropout: 0.1
activation: gelu
use_norm: ${.inverted}  # as published: only the inverted forms normalise each window
d_layers: 1
label_len: auto  # 48, or half of a shorter look-back
embed: timeF
factor: 1
head_merge: standard
distil: true
independent: false

# An option exists only where the others have one of these values, or none of those under `not`.
needs:
  ablation: {inverted: [true]}
  attention: {ablation: {not: [replace_variate_ffn, replace_both_ffn, wo_variate_attn]}}
  d_layers: {inverted: [false], attention: {not: [lsh]}}
  label_len: {inverted: [false], attention: {not: [lsh]}}
  embed: {inverted: [false]}
  independent: {inverted: [false]}
  factor: {attention: [probsparse]}
  head_merge: {attention: [probsparse]}
  distil: {inverted: [false], attention: [probsparse]}
