_target_: varicast.layers.ablations.TokenAblation
time_tokens: true
frequency_tokens: false
low_rank_attention: false
