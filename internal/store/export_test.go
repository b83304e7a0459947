package store

const FoldEvery = foldEvery

func (s *Store) AwaitFold() { s.folding.Wait() }
