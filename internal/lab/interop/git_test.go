//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/saltwire/saltwire/internal/filewire"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

// runWithGit runs a lab's master in this process, with the module gitfs.
func runWithGit(t *testing.T, lab *saltlab.Master) *master.Master {
	_, logger := newLogBook(t)
	cfg, err := master.LoadConfig(lab.Dir, logger, gitfs.Module())
	check(t, err)
	cfg.Suite.Key = "ed25519"
	m, err := master.New(cfg)
	check(t, err)
	go func() { _ = m.Run(context.Background()) }()
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// someOf picks each option with a chance of one in four, and one of its values.
func someOf(random *rand.Rand, choices payload.Map) (list []any) {
	for _, choice := range choices {
		if values := choice.Value.([]any); random.IntN(4) == 0 {
			list = append(list, saltlab.Options{choice.Key.(string): values[random.IntN(len(values))]})
		}
	}
	return list
}

func choice(name string, values ...any) payload.Pair { return payload.Pair{Key: name, Value: values} }

func dashed(name string, values ...any) []any { return []any{saltlab.Options{name: values}} }

// askInBatches gives Salt about ten rounds at a time, so that each batch ends within the lab's patience.
func askInBatches[T any](t *testing.T, script string, cases []T) (answers []payload.Raw) {
	for batch := range slices.Chunk(cases, 1+len(cases)*10/gitRounds()) {
		answers = append(answers, askSalt(t, saltlab.Latest, script, batch)...)
	}
	return answers
}

func gitRounds() int {
	if soak() {
		return 150
	}
	return 10
}

// describeEnv has an environment's lists, and the hash and mode of some files.
func describeEnv(t *testing.T, files fileserver.Source, env string, names []string) payload.Raw {
	list, err := files.List(t.Context(), env)
	check(t, err)
	var found payload.Builder
	for _, name := range names {
		if file, err := files.Stat(t.Context(), env, name); !errors.Is(err, fs.ErrNotExist) {
			hash, hashErr := files.Hash(t.Context(), env, name)
			check(t, errors.Join(err, hashErr))
			found.Text(name, fmt.Sprintf("%.8s %o", hash.Sum, filewire.Stat(file.Info)[0]))
		}
	}
	return payload.List(payload.Texts(list.Files), payload.Texts(list.Dirs), found.Build())
}

func TestFilesFromGitAreSalts(t *testing.T) {
	t.Parallel()
	saltlab.NeedDrivers(t, saltlab.Latest)
	a, b := saltlab.NewRepository(t), saltlab.NewRepository(t)
	first := a.Commit("master", map[string]string{"f": "a1", "sub/f": "a2", "sub/deep/é": "a3", "sub/up": "->../f", "dir": "->sub", "gone": "->nothing", "abs": "->/f"})
	a.Git("tag", "-a", "-m", "note", "v1")
	check(t, os.Chmod(filepath.Join(a.Dir, "f"), 0o755))
	a.Git("clone", "-q", a.Dir, "module")
	a.Commit("master", map[string]string{"f": "a4"})
	check(t, os.RemoveAll(filepath.Join(a.Dir, "module")))
	a.Commit("dev", map[string]string{"f": "a5", "sub/g": "a6"})
	aside := a.Commit("team/x", map[string]string{"sub/f": "a7"})
	a.Git("tag", "dev")
	a.Git("gc", "-q")
	b.Commit("main", map[string]string{"f": "b1", "sub/g": "b2", "g": "b3"})
	b.Commit("dev", map[string]string{"g": "b4"})
	mapping := func(env, key, value string) []any { return dashed(env, saltlab.Options{key: value}) }
	saltenv := choice("saltenv", mapping("qa", "ref", "dev"), mapping("base", "ref", "dev"), mapping("dev", "root", "sub"), mapping("dev", "mountpoint", "salt://m"), mapping("dev", "root", ""))
	choices := payload.Map{
		choice("base", "main", "v1", first[:10], "dev"), choice("root", "sub", "sub/", "none"), choice("mountpoint", "salt://m", "m/n/"), choice("fallback", "master", "v1"), saltenv,
		choice("saltenv_whitelist", []string{"base", "d.*"}, "base, v*"), choice("saltenv_blacklist", []string{"v?"}, "dev"), choice("disable_saltenv_mapping", true),
		choice("ref_types", []string{"tag", "branch"}, []string{"branch"}, []string{"branch", "sha"}), choice("refspecs", []string{"+refs/heads/d*:refs/remotes/origin/d*", "+refs/heads/ma*:refs/remotes/origin/ma*"}),
	}
	envs := []string{"base", "master", "main", "dev", "team/x", "v1", "qa", "other", first[:7], aside[:7]}
	var names []string
	for _, mount := range []string{"", "m/", "m/n/"} {
		for _, name := range []string{"f", "g", "up", "sub/f", "sub/g", "sub/up", "deep/é", "dir", "dir/f", "gone", "abs", "sub", "module"} {
			names = append(names, mount+name)
		}
	}
	// Chance seldom puts these together: an annotated tag is no "sha", and what refspecs leave out has no tag or hash.
	some := saltlab.Options{"refspecs": []string{"+refs/heads/d*:refs/remotes/origin/d*"}}
	rare := [][]any{
		{saltlab.Options{"ref_types": []string{"branch", "sha"}}, saltlab.Options{"fallback": "v1"}},
		{saltlab.Options{"ref_types": []string{"sha"}}, saltlab.Options{"fallback": "dev"}},
		{saltlab.Options{"ref_types": []string{"tag", "branch"}}, saltlab.Options{"base": "dev"}, some},
	}
	var cases [][]any
	var ours []payload.Raw
	for round := range gitRounds() + len(rare) {
		random := rand.New(rand.NewPCG(1, uint64(round)))
		var remotes []any
		for _, url := range []string{a.URL(), b.URL()} {
			own := append(someOf(random, choices), saltlab.Options{"name": filepath.Base(url)})
			if random.IntN(8) == 0 {
				own = append(own, saltlab.Options{"all_saltenvs": "dev"})
			}
			remotes = append(remotes, saltlab.Options{url: own})
		}
		globals := someOf(random, choices[:5])
		if i := round - gitRounds(); i >= 0 {
			remotes, globals = []any{saltlab.Options{a.URL(): append(rare[i], saltlab.Options{"name": "rare"})}}, nil
		}
		options := saltlab.Options{"gitfs_remotes": remotes, "fileserver_backend": [][]string{{"roots", "gitfs"}, {"git", "roots"}, {"gitfs"}}[round%3]}
		for _, global := range globals {
			for name, value := range global.(saltlab.Options) {
				options["gitfs_"+name] = value
			}
		}
		lab := saltlab.NewMaster(t, saltlab.Latest, options)
		saltlab.WriteFiles(t, lab.StatesDir, map[string]string{"f": "roots", "own/h": "roots"})
		m := runWithGit(t, lab)
		known, err := m.Config().Files.Envs(t.Context())
		check(t, err)
		described := new(payload.Builder).Raw("", payload.Texts(known))
		for _, env := range envs {
			described.Raw(env, describeEnv(t, m.Config().Files, env, names))
		}
		check(t, m.Close())
		cases, ours = append(cases, []any{lab.Dir, envs, names}), append(ours, described.Build())
	}
	const script = `
import os, salt.config, salt.fileserver, salt.utils.gitfs, salt.utils.path, salt.utils.stringutils
# Salt 3008.7 drops the ".." of a link, and so serves another file. 3006 joins paths like this.
salt.utils.path.join = lambda first, *rest, **_: os.path.normpath(os.path.join(first, *(part.lstrip("/") for part in rest)))
def answer(case):
    salt.utils.gitfs.GitFS.instance_map.clear()
    files = salt.fileserver.Fileserver(salt.config.master_config(case[0] + "/master"))
    files.update()
    def describe(env):
        found = {name: files.file_hash_and_stat({"saltenv": env, "path": name}) for name in case[2]}
        return [files.file_list({"saltenv": env}), files.dir_list({"saltenv": env}),
            {name: f"{salt.utils.stringutils.to_str(hash['hsum'])[:8]} {stat[0]:o}" for name, (hash, stat) in found.items() if hash}]
    return {"": sorted(files.envs()), **{env: describe(env) for env in case[1]}}
`
	for i, salts := range askInBatches(t, script, cases) {
		for _, env := range append(envs, "") {
			if ours[i].Get(env).String() != salts.Get(env).String() {
				options, _ := payload.FromJSON([]byte(readFile(t, cases[i][0].(string), "master")))
				t.Errorf("round %d, environment %q of %s:\nours %s\nSalt %s", i, env, options.Get("gitfs_remotes"), ours[i].Get(env), salts.Get(env))
				break
			}
		}
	}
}

func TestPillarFromGitIsSalts(t *testing.T) {
	t.Parallel()
	saltlab.NeedDrivers(t, saltlab.Latest)
	a, b := saltlab.NewRepository(t), saltlab.NewRepository(t)
	const top = "{{ saltenv }}: {'*': [data, 'more.*'], 'G@os:Arch': [lent]}"
	data := func(name string) string {
		return fmt.Sprintf("last: %s\nlist: [%[1]s]\n%[1]s: [{{ saltenv }}, {{ sls }}, {{ pillar.get('last') }}, {{ salt['pillar.get']('last', 'no') }}, {{ opts.pillarenv }}]\nall: {%[1]s: 1}", name)
	}
	a.Commit("master", map[string]string{"top.sls": top, "data.sls": data("a"), "more/a.sls": "more: a", "sub/top.sls": "->../top.sls", "sub/data.sls": data("asub"), "sub/more/a.sls": "more: asub"})
	a.Git("tag", "v1")
	a.Commit("dev", map[string]string{"data.sls": data("adev")})
	b.Commit("master", map[string]string{"top.sls": "base: {'*': [data]}", "data.sls": data("b"), "lent.sls": "lent: b"})
	choices := payload.Map{choice("env", "base", "dev", "qa"), choice("root", "sub", "none"), choice("fallback", "master"), choice("mountpoint", "more")}
	global := payload.Map{
		choice("pillar_merge_lists", true), choice("pillar_source_merging_strategy", "overwrite"), choice("git_pillar_includes", false),
		choice("git_pillar_base", "dev"), choice("pillarenv_from_saltenv", true),
	}
	requests := []pillar.Request{{}, {SaltEnv: "dev"}, {PillarEnv: "dev", Grains: packed(t, map[string]string{"os": "Arch"})}, {PillarEnv: "qa"},
		{Grains: packed(t, map[string]string{"os": "Arch"}), Override: packed(t, map[string]string{"last": "given"})}}
	var cases [][]any
	var ours []payload.Raw
	for round := range gitRounds() {
		random, count := rand.New(rand.NewPCG(2, uint64(round))), 0
		remote := func(url string, branches ...string) any {
			count++
			return saltlab.Options{branches[random.IntN(len(branches))] + url: append(someOf(random, choices), saltlab.Options{"name": fmt.Sprint("r", count)})}
		}
		sources := []any{saltlab.Options{"git": []any{remote(a.URL(), "", "dev ", "__env__ ", "v1 "), remote(b.URL(), "master ", "__env__ ", "none ")}}}
		bySalt := round%5 >= 3
		if round%5 == 3 {
			sources = append(sources, saltlab.Options{"cmd_yaml": "echo '{last: cmd, list: [cmd]}'"})
		}
		if round%2 == 1 {
			sources = append(sources, saltlab.Options{"git": []any{remote(a.URL(), "dev ", "master ")}})
		}
		lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
			"ext_pillar": sources, "ext_pillar_first": round%5 == 4, "saltwire": saltlab.Options{"salt_python": filepath.Join(saltlab.Bin(t, saltlab.Latest), "python")},
		})
		for _, option := range someOf(random, global) {
			lab.Configure(option.(saltlab.Options))
		}
		saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [data]}", "data.sls": data("roots")})
		m := runWithGit(t, lab)
		for _, r := range requests {
			r.Minion = "web1"
			made, err := m.Config().Pillar.Pillar(t.Context(), r)
			check(t, err)
			cases, ours = append(cases, []any{lab.Dir, r.Normal()}), append(ours, made)
		}
		if stats := m.Config().Pillar.(*pillar.Tree).Stats(); (len(stats.Reasons) > 0) != bySalt {
			t.Errorf("round %d: %+v", round, stats)
		}
		check(t, m.Close())
		if _, err := os.Stat(filepath.Join(lab.CacheDir, "git_pillar")); err == nil {
			t.Errorf("round %d: Salt's compiler has fetched for itself", round)
		}
	}
	const script = `
import functools, salt.config, salt.daemons.masterapi, salt.pillar
@functools.cache
def fetch(folder):
    for entry in salt.daemons.masterapi.init_git_pillar(salt.config.master_config(folder + "/master")):
        entry.fetch_remotes()
def answer(case):
    fetch(case[0])
    r = case[1]
    return salt.pillar.Pillar(salt.config.master_config(case[0] + "/master"), r["grains"], "web1", r["salt_env"] or None,
        pillar_override=r["override"], pillarenv=r["pillar_env"] or None).compile_pillar()
`
	judged := func(made payload.Raw) string {
		return sorted(new(payload.Builder).Copy(made, "_errors").Bool("_errors", made.Get("_errors") != nil).Build()).String()
	}
	for i, salts := range askInBatches(t, script, cases) {
		if judged(ours[i]) != judged(salts) {
			options, _ := payload.FromJSON([]byte(readFile(t, cases[i][0].(string), "master")))
			t.Errorf("round %d, request %d, %s:\nours %s\nSalt %s", i/len(requests), i%len(requests), options.Get("ext_pillar"), sorted(ours[i]), sorted(salts))
		}
	}
}
