# Writes the files that tests/test_more_formats.py reads. Run it in this folder; it needs haven.
library(haven)
people <- tibble::tibble(
  count = c(3L, NA, 0L, 7L),
  score = c(1.5, -2, NA, 0),
  smokes = c(TRUE, NA, FALSE, TRUE),
  town = c("Z\u00fcrich", "Bern", NA, "Bern"),
  health = factor(c("poor", "good", NA, "fair"), c("poor", "fair", "good"), ordered = TRUE),
  site = factor(c("b", NA, "a", "b"), c("b", "a")),
  seen = as.Date(c("2024-02-29", NA, "1959-12-31", "2000-01-01")),
  at = as.POSIXct(c("2024-02-29 13:30:00", NA, NA, NA), tz = "UTC"),
  waited = as.difftime(c(30, 1, NA, 2), units = "hours"),
  scaled = scale(c(1, 2, 3, NA)),
  named = c(a = 1, b = 2, c = 3, d = 4),
  mood = labelled_spss(c(2, 1, 9, 2), c(low = 1, high = 2, none = 9), na_values = 9),
  agrees = labelled(c(2L, NA, 1L, 1L), c(no = 1L, yes = 2L)),
  age = labelled(c(30, -9, 41, 52), c("-9. Refused" = -9)),
  id = structure(c(4.9406564584124654e-324, 9.8813129168249309e-324, -0, 0), class = "integer64"),
  visits = list(1:2, 3, NULL, "a")
)
saveRDS(people, "people.rds")
codebook <- data.frame(name = c("count", "score"), meaning = c("Visits", "Change"))
note <- "Collected in May"
save(people, codebook, note, file = "workspace.RData", compress = "xz")
