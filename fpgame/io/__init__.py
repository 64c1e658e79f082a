"""Case, game, mesh and result files, ParaView series and reports."""
