<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02">
  <BkToCstmrStmt>
    <GrpHdr><MsgId>2026-12</MsgId><CreDtTm>2026-12-31T22:00:00Z</CreDtTm></GrpHdr>
    <Stmt>
      <Id>2026-12</Id><ElctrncSeqNb>1</ElctrncSeqNb><CreDtTm>2026-12-31T22:00:00Z</CreDtTm>
      <Acct><Id><IBAN>DE89370400440532013000</IBAN></Id><Ccy>EUR</Ccy></Acct>
      <Bal>
        <Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">0.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-12-01</Dt></Dt>
      </Bal>
      <Bal>
        <Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">17092.90</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-12-31</Dt></Dt>
      </Bal>
      <Ntry>
        <Amt Ccy="EUR">20000.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-01</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>CAPITAL-1</EndToEndId></Refs>
          <RltdPties><Dbtr><Nm>Example Holding</Nm></Dbtr></RltdPties>
          <RmtInf><Ustrd>Share capital</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">2400.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-01</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>RENT-2026-12</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Estates</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Rent</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">4800.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-08</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>INV-1001</EndToEndId></Refs>
          <RltdPties><Dbtr><Nm>Example Retail</Nm></Dbtr></RltdPties>
          <RmtInf><Ustrd>Invoice 1001</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">689.50</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-09</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>BILL-7731</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Hosting</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Bill 7731</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">689.50</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-11</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>BILL-7731</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Hosting</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Bill 7731</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">84.20</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-11</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Stationers</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Card payment</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">1250.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-15</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>inv 1002</EndToEndId></Refs>
          <RltdPties><Dbtr><Nm>Example Clinic</Nm></Dbtr></RltdPties>
          <RmtInf><Ustrd>Thank you</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">38.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-17</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Rail</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Card payment</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">38.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-17</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Rail</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Card payment</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">3157.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-18</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>INV-1003</EndToEndId></Refs>
          <RltdPties><Dbtr><Nm>Example Freight</Nm></Dbtr></RltdPties>
          <RmtInf><Ustrd>Invoice 1003</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">14.90</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-21</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Example Bank</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Account fee</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">9120.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-22</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>PAYROLL-2026-12</EndToEndId></Refs>
          <RltdPties><Cdtr><Nm>Payroll batch</Nm></Cdtr></RltdPties>
          <RmtInf><Ustrd>Salaries</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">960.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
        <BookgDt><Dt>2026-12-29</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls>
          <Refs><EndToEndId>INV-1004</EndToEndId></Refs>
          <RltdPties><Dbtr><Nm>Example Studio</Nm></Dbtr></RltdPties>
          <RmtInf><Ustrd>Invoice 1004</Ustrd></RmtInf>
        </TxDtls></NtryDtls>
      </Ntry>
    </Stmt>
  </BkToCstmrStmt>
</Document>
