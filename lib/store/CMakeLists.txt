pkg_check_modules(PQ REQUIRED IMPORTED_TARGET libpq)
lockstep_library(ls_store USES ls_base PkgConfig::PQ)
file(GLOB migrations CONFIGURE_DEPENDS migrations/*.sql)
lockstep_embed(ls_store store_migration_files ${migrations})
