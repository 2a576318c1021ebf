_target_: varicast.layers.ablations.TokenAblation
time_tokens: false
frequency_tokens: true
low_rank_attention: false
