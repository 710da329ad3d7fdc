// Package message has one type for each of Salt's commands and replies, and for a
// published job. Both ends use them: channel.Ask sends one and returns its reply, and
// channel.Serve answers one. Values such as grains and results stay [payload.Raw].
//
// # What a minion sends
//
//   - Results and events: [Return], [SyndicReturn], [Event].
//   - Its own data: [Pillar], [StateOptions], [Tops], [Resources], [Revoke].
//   - Files: [Envs], [FileHash], [FileFind], [FileHashAndStat], [FileChunk], [FileList],
//     [DirList], [EmptyDirList], [LinkList], [Upload].
//   - The mine, where minions share data: [MineSend], [MineGet], [MineDelete], [MineFlush].
//   - Work for others: [PeerPublish], [PeerReturns], [PeerRunner].
//
// # What an operator sends
//
// [Publish], [Runner], [Wheel], [Login] and [TokenLookup] travel in clear, with their
// credentials. A master that will not do one answers with a [Refusal].
//
// # What a master publishes
//
// A [Job] goes to the minions, with its [Options].
package message
