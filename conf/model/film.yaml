_target_: varicast.models.film.FiLM
order: 256
modes: 32
