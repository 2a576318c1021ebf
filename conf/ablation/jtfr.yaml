_target_: varicast.models.ablations.TokenAblation
time_tokens: true
frequency_tokens: true
low_rank_attention: false
