package saltconfig

import "slices"

// masterOptions are those of the master's file, which clients, the gateway and the syndic read too.
func masterOptions() []Option {
	return slices.Concat(
		honoured(`interface ipv6 ret_port transport_opts sock_dir hash_type key_pass signing_key_pass publish_signing_algorithm auth_mode
			auto_accept autosign_file autoreject_file autosign_grains_dir autosign_timeout permissive_pki_access max_minions
			allow_minion_key_revoke publish_session rotate_aes_key master_sign_pubkey master_pubkey_signature master_use_pubkey_signature
			require_minion_sign_messages drop_messages_signature_fail request_server_ttl
			publisher_acl publisher_acl_blacklist client_acl_verify sudo_acl external_auth sharedsecret permissive_acl token_expire token_expire_user_override keep_acl_in_token
			peer peer_run mine_get file_recv file_recv_max_size nodegroups
			file_roots file_ignore_regex file_ignore_glob fileserver_followsymlinks fileserver_ignoresymlinks pillar_roots
			top_file_merging_strategy env_order default_top renderer failhard state_top state_top_saltenv state_auto_order state_events state_aggregate
			jinja_env jinja_sls_env jinja_lstrip_blocks jinja_trim_blocks
			job_cache job_cache_store_endtime keep_jobs keep_jobs_seconds unique_jid runner_returns minion_data_cache enforce_mine_cache preserve_minion_cache
			ipc_mode tcp_master_pub_port tcp_master_pull_port max_event_size auth_events minion_data_cache_events presence_events loop_interval
			order_masters master_id syndic_master syndic_master_port syndic_mode syndic_wait
			timeout gather_job_timeout netapi_enable_clients events_insecure_auth`),
		passed(`saltenv environment pillarenv pillarenv_from_saltenv pillar pillar_opts pillar_merge_lists pillar_source_merging_strategy
			pillar_includes_override_sls pillar_safe_render_error ext_pillar_first exclude_ext_pillar
			decrypt_pillar decrypt_pillar_default decrypt_pillar_delimiter decrypt_pillar_renderers renderer_whitelist renderer_blacklist
			gpg_cache gpg_cache_backend gpg_cache_ttl gpg_decrypt_must_succeed extension_modules module_dirs utils_dirs`),

		refusedIf(otherThan("roots"), "gitfs needs the module gitfs, and there are no other file servers but roots", "fileserver_backend"),
		refused("no events are fired when files change", "fileserver_events"),
		refusedIf(hasGitPillar, "git_pillar needs the module gitfs", "ext_pillar"),
		refusedIf(otherThan("libvirt", "virtkey"), "a minion cannot ask for an external pillar", "on_demand_ext_pillar"),
		refused("it needs the module plugins", "master_tops"),
		refusedIf(otherThan("local_cache"), "it needs the module postgres or plugins", "master_job_cache"),
		refused("it needs the module postgres or plugins", "event_return"),
		refusedIf(otherThan("localfs"), "minion data and tokens are kept as files in cachedir", "cache pillar.cache_driver eauth_tokens eauth_tokens.cache_driver"),
		refused("Salt's own cluster protocol is not spoken; see saltwire: {nats: URL}", "cluster_id eauth_tokens.cluster_id"),
		refused("it needs the module plugins", "eauth_acl_module"),
		refused("one ACL entry must cover all the minions of a job", "auth.enable_expanded_auth_matching"),
		refused("the events of sign-ins carry no grains", "auth_events_autosign_grains auth_events_pend_autosign_grains"),
		refused("jobs are not sent over SSH", "enable_ssh_minions"),
		refused("it needs the module admin", "ping_on_rotate master_stats"),
		refused("it names Python classes; run the work in your own program", "ext_processes"),

		harmless("it tunes Salt's own processes", `worker_threads worker_pools worker_pools_enabled master_async_mworker master_mworker_max_inflight
			max_open_files maintenance_interval batch_manager_loop_interval tcp_master_publish_pull tcp_master_workers`),
		harmless("queues and waits have limits of their own", `pub_hwm pub_server_write_queue_size publish_drain_timeout publish_timeout event_publish_timeout
			syndic_event_forward_timeout syndic_jid_forward_cache_hwm`),
		harmless("it tunes one of Salt's caches, which give the same answers", `key_cache con_cache memcache_* enable_grain_trie_index grain_trie_*
			fileserver_interval fileserver_list_cache_time`),
		harmless("presence follows proven ids, not addresses", "presence_id_tracking presence_id_ttl detect_remote_minions remote_minions_port"),
		harmless("it belongs to Salt's own cluster, which is refused", "cluster_*"),
		harmless("it has an effect only with another option, or with a module", `event_return_* archive_jobs master_stats_event_iter django_auth_* eauth_redis_*
			fileserver_verify_config netapi_allow_raw_shell`),
		harmless("only Salt's own commands and modules read it", `cli_summary show_jid show_timeout key_logfile token_file runner_dirs queue_dirs sqlite_queue_dir
			master_roots cache_runner_allow_minions_bank lock_saltenv master_tops_first enable_gpu_grains regen_thin thin_* min_extra_mods`),
		harmless("only Salt's renderer pass reads it, in Salt's own compiler", "pass_dir pass_gnupghome pass_strict_fetch pass_variable_prefix"),
		harmless("it belongs to Salt's own syndic process; ours works for all of its masters at once", "syndic_failover syndic_log_file syndic_pidfile syndic_user syndic_sock_dir"),
		harmless("every minion since Salt 2014 asks for the newer form", "pillar_version"),
		harmless("Salt does not use it", "dummy_pub search serial request_server_aes_session syndic_forward_all_events"),
		harmless("Salt sets it itself", "file_client local token_dir syndic_dir"),
	)
}
