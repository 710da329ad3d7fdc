package saltconfig

import "slices"

// uplinkOptions say how a minion or a syndic finds its masters.
func uplinkOptions() []Option {
	return slices.Concat(
		honoured(`master master_port random_master master_shuffle master_finger syndic_finger verify_master_pubkey_sign always_verify_signature
			minion_sign_messages request_channel_timeout master_alive_interval`),
		refusedIf(otherThan("str", "failover"), "the types are str and failover", "master_type"),
		refusedIf(otherThan("default", "ip_only"), "the formats are default and ip_only", "master_uri_format"),
		refused("supply a dialer to choose the local address", "source_interface_name source_address source_ip source_ret_port source_publish_port"),
		refused("it names a Python function; set id instead", "id_function"),
		harmless("the retry policy paces every attempt, and by default never gives up", `acceptance_wait_time acceptance_wait_time_max auth_retries auth_safemode
			auth_timeout auth_tries master_tries random_reauth_delay random_startup_delay recon_* rejected_retry request_channel_tries restart_on_error
			retry_dns retry_dns_count return_retry_* syndic_retries tcp_authentication_retries tcp_reconnect_backoff`),
		harmless("each dial looks the name up, and tries all of its addresses", "ipv6 resolve_dns_fallback"),
	)
}

// minionOptions are those of the minion's file.
func minionOptions() []Option {
	return slices.Concat(
		honoured(`append_minionid_config_dirs master_failback master_failback_interval autosign_grains grains nodegroups
			saltenv environment pillarenv pillarenv_from_saltenv pillar_merge_lists pillar_raise_on_missing mine_functions mine_interval mine_enabled
			cmd_blacklist_glob cmd_whitelist_glob cmd_safe process_count_max minion_jid_queue_hwm multifunc_ordered
			start_event_grains enable_legacy_startup_events ping_interval disable_modules startup_states sls_list top_file`),

		refusedIf(hasOwnEntries, "beacons need the module minion/beacon", "beacons"),
		refusedIf(otherThan("remote"), "a minion without a master needs the module minion/masterless", "file_client"),
		refused("set file_client: local instead", "local"),
		refused("returners are Python modules", "return"),
		refused("returns are not kept on the minion", "cache_jobs"),
		refused("functions run as the program's own user", "sudo_user"),
		refused("the functions are those that the program registers", "whitelist_modules providers"),
		refused("Python modules are not loaded", "module_dirs grains_dirs module_executors"),
		refused("grains are not filtered", "grains_blacklist skip_grains"),
		refused("updates of the mine are not reported as jobs", "mine_return_job"),
		refused("grains are read at the start and by saltutil.refresh_grains", "grains_refresh_every grains_refresh_pre_exec"),
		refused("a grain replaces another of its name whole", "grains_deep_merge"),
		refused("resources are Python modules", "resources resource_types"),
		refusedIf(otherThan("resources"), "resources are Python modules", "resource_pillar_key"),
		refused("no options are sent along with a request for pillar", "pass_to_ext_pillars"),

		harmless("only the module minion/state and Salt's own functions read it, and salt-call reads the file itself", `autoload_dynamic_modules backup_mode cache default_top disable_returners
			disabled_requisites env_order extension_modules failhard fileserver_ftp_timeout global_state_conditions hash_type lock_saltenv master_tops_first
			minion_pillar_cache minion_restart_command render_dirs renderer renderer_blacklist renderer_whitelist returner_dirs saltpip_* snapper_states*
			state_aggregate state_auto_order state_events state_queue state_top state_top_saltenv states_dirs top_file_merging_strategy unique_jid
			update_restart_services update_url utils_dirs whitelist_state_modules`),
		harmless("only the module minion/masterless acts on it", `use_master_when_local file_roots file_ignore_* fileserver_backend
			fileserver_followsymlinks fileserver_ignoresymlinks pillar_roots pillar_opts pillar_includes_override_sls pillar_source_merging_strategy
			pillar.cache_driver on_demand_ext_pillar decrypt_pillar* gpg_*`),
		harmless("it belongs to something that is refused", "discovery_insecure_auth resource_register_chunk_size"),
		harmless("only the modules minion/schedule and minion/beacon act on it", "beacons_before_connect scheduler_before_connect loop_interval"),
		harmless("jobs are goroutines, which process_count_max bounds", "multiprocessing minion_memory_headroom minion_memory_max modules_max_memory"),
		harmless("grains are quick to read, and those that it switches are not among them", "grains_cache grains_cache_expiration enable_fqdns_grains enable_gpu_grains enable_lspci"),
		harmless("only the module minion/bus acts on it", "sock_dir ipc_mode tcp_pub_port tcp_pull_port max_event_size interface"),
		harmless("the modes of the key files are left as they are", "permissive_pki_access"),
		harmless("only a master acts on it", "auto_accept autosign_timeout file_recv file_recv_max_size publisher_acl publisher_acl_blacklist"),
		harmless("Salt does not use it", "pub_ret username password"),
	)
}
